"""Python types, as JSON Schemas for what Pydantic accepts. Importing this loads Pydantic."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Annotated, Any, NotRequired, TypedDict

import pydantic
from pydantic.fields import FieldInfo

from vocabridge.readers.python_types.generator import Accepted


def schema_and_parser(annotation: Any) -> tuple[dict[str, Any], Callable[[str], Any]]:
    """For a type, a `TypeAdapter` or a function. The parser can be pickled if that can."""
    if hasattr(annotation, "model_json_schema"):
        return annotation.model_json_schema(schema_generator=Accepted), annotation.model_validate_json
    validator = Validator(annotation)
    return validator.adapter.json_schema(schema_generator=Accepted), validator


@dataclass(frozen=True)
class Validator:
    """Turns JSON into a value of a type, or into the arguments of a function, which it does not call."""

    annotation: Any

    def __call__(self, text: str) -> Any:
        return self.adapter.validate_json(text)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.annotation,)

    @cached_property
    def adapter(self) -> pydantic.TypeAdapter[Any]:
        if isinstance(self.annotation, pydantic.TypeAdapter):
            return self.annotation
        is_function = inspect.isroutine(self.annotation) or isinstance(self.annotation, partial)
        return pydantic.TypeAdapter(_arguments(self.annotation) if is_function else self.annotation)


def _arguments(function: Callable[..., Any]) -> Any:
    fields, takes_any_key = {}, False
    for name, parameter in inspect.signature(function, eval_str=True).parameters.items():
        annotation: Any = Any if parameter.annotation is parameter.empty else parameter.annotation
        if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            takes_any_key |= parameter.kind is parameter.VAR_KEYWORD
        elif isinstance(parameter.default, FieldInfo):
            fields[name] = Annotated[annotation, parameter.default]
        else:
            fields[name] = annotation if parameter.default is parameter.empty else NotRequired[annotation]
    arguments = TypedDict("Arguments", fields)  # type: ignore[misc]
    return pydantic.with_config(pydantic.ConfigDict(extra="allow" if takes_any_key else "ignore"))(arguments)
