"""The user's own types in the stored pickles."""

import pydantic

from vocabridge.formatron import FormatterBuilder  # noqa: F401

# isort: split
from formatron.schemas.pydantic import callable_schema


class Pet(pydantic.BaseModel):
    name: str


@callable_schema
def double(n: int):
    return 2 * n
