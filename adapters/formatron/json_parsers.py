"""Turn the text of a JSON part into its capture."""

import importlib
import inspect
import json
import pickle
from collections.abc import Callable
from typing import Any

import pydantic
from formatron.schemas.pydantic import callable_schema
from formatron.schemas.schema import Schema

from vocabridge.formatron.json_schemas import is_a, is_callable_schema

_PLAIN_LOADERS = ("formatron.schemas.json_schema", "formatron.schemas.dict_inference")


def json_parser(schema: Any) -> Callable[[str], Any]:
    """It can be pickled if the user's own class or function can."""
    if is_callable_schema(schema):
        return _Call(schema)
    if is_a(schema, Schema):
        # The classes that `create_schema` and `infer_mapping` make cannot be pickled, and only load the JSON.
        return json.loads if schema.from_json.__module__ in _PLAIN_LOADERS else schema.from_json
    return schema.model_validate_json if is_a(schema, pydantic.BaseModel) else json.loads


class _Call:
    """Calls a `callable_schema` function. Formatron's own parser fails on an argument that is left to its default."""

    def __init__(self, schema: Any) -> None:
        self._schema = schema

    def __call__(self, text: str) -> Any:
        given, function = json.loads(text), self._schema._func
        parameters = inspect.signature(function).parameters.values()
        positional = [given.pop(p.name, p.default) for p in parameters if p.kind is p.POSITIONAL_ONLY]
        return function(*positional, **given)

    def __reduce__(self) -> tuple[Any, ...]:
        function = self._schema._func
        found = _import(function.__module__, function.__qualname__)
        if found is not self._schema and found is not function.__wrapped__:
            raise pickle.PicklingError(f"{function.__qualname__} is not the function of that name in its module")
        return _load_call, (function.__module__, function.__qualname__)


def _import(module: str, name: str) -> Any:
    found: Any = importlib.import_module(module)
    for part in name.split("."):
        found = getattr(found, part, None)
    return found


def _load_call(module: str, name: str) -> _Call:
    found = _import(module, name)
    return _Call(found if is_a(found, Schema) else callable_schema(found))
