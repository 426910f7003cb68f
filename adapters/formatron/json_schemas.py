"""JSON Schemas for the types that Formatron's `json()` takes.

Formatron allows no keys beyond an object's fields and matches a pattern against the whole string. Its own kinds of
schema keep that meaning here.
"""

import inspect
import json
import types
import typing
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import pydantic
from formatron.schemas.pydantic import ClassSchema
from formatron.schemas.schema import Schema, SubstringOf, TypeWithMetadata
from pydantic_core import to_jsonable_python

from vocabridge.errors import GrammarError
from vocabridge.formatron.created_schemas import as_formatron_reads, source_of
from vocabridge.readers.python_types.generator import Accepted

_KEYWORDS = {"gt": "exclusiveMinimum", "ge": "minimum", "lt": "exclusiveMaximum", "le": "maximum"}
_KEYWORDS["substring_of"] = "substringOf"


def json_schema(schema: Any) -> str:
    try:
        if isinstance(schema, Mapping):
            return json.dumps(dict(schema), allow_nan=False)
        writer = _Writer()
        return json.dumps(writer.write(schema) | {"$defs": writer.definitions}, allow_nan=False)
    except (TypeError, ValueError, RuntimeError, NameError) as error:
        raise GrammarError(f"no JSON Schema can be made for {schema!r}: {error}") from error


def is_a(annotation: Any, base: type) -> bool:
    return not typing.get_origin(annotation) and isinstance(annotation, type) and issubclass(annotation, base)


def is_callable_schema(annotation: Any) -> bool:
    return is_a(annotation, Schema) and hasattr(annotation, "_func")


def _arguments(function: Any) -> Any:
    """A model of a function's parameters. Formatron's own fields get their defaults wrong."""
    fields: dict[str, Any] = {
        name: (Any if p.annotation is p.empty else p.annotation, ... if p.default is p.empty else p.default)
        for name, p in inspect.signature(function, eval_str=True).parameters.items()
        if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }
    return pydantic.create_model("Arguments", __base__=ClassSchema, **fields)


def _whole(pattern: str) -> str:
    return f"^(?:{pattern})$"


class _AsFormatron(Accepted):
    def str_schema(self, schema: Any) -> dict[str, Any]:
        pattern = schema.get("pattern")
        # Formatron refuses anchors, so a pattern that has one was written for Pydantic.
        if isinstance(pattern, str) and not pattern.startswith("^") and not pattern.endswith("$"):
            schema = schema | {"pattern": _whole(pattern)}
        return super().str_schema(schema)

    def model_schema(self, schema: Any) -> dict[str, Any]:
        found: dict[str, Any] = super().model_schema(schema)
        if "properties" in found:
            for name, field in schema["cls"].model_fields.items():
                key = field.validation_alias if field.validation_alias in list(found["properties"]) else name
                for note in field.metadata:
                    if isinstance(note, SubstringOf):
                        found["properties"][key]["substringOf"] = note.substring_of
        return found


class _Writer:
    def __init__(self) -> None:
        self.definitions: dict[str, Any] = {}
        self._names: dict[Hashable, tuple[str, Any]] = {}  # by id, with the type itself so that its id stays taken

    def write(self, annotation: Any) -> dict[str, Any]:
        origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
        if (source := source_of(annotation)) is not None:
            return self._source_reference(source, is_whole=True)  # type: ignore[no-any-return]
        if isinstance(annotation, TypeWithMetadata):
            return self._with_metadata(self.write(annotation.type), annotation.metadata or {})
        if origin is typing.Literal:
            return {
                "anyOf": [
                    self.write(a) if typing.get_origin(a) else {"const": to_jsonable_python(a, fallback=dict)}
                    for a in arguments
                ]
            }
        if origin in (typing.Union, types.UnionType):
            return {"anyOf": list(map(self.write, arguments))}
        if origin is tuple and arguments and ... not in arguments:
            items = list(map(self.write, arguments))
            return {"type": "array", "prefixItems": items, "items": False, "minItems": len(items)}
        if arguments and is_a(origin, Sequence):
            return {"type": "array", "items": self.write(arguments[0])}
        if arguments and is_a(origin, Mapping) and arguments[0] is str:
            return {"type": "object", "additionalProperties": self.write(arguments[1])}
        if annotation in (None, Any):
            return {"type": "null"} if annotation is None else {}
        return self._reference(annotation)

    def _reference(self, annotation: Any) -> dict[str, Any]:
        if id(annotation) not in self._names:
            name = str(len(self._names))
            self._names[id(annotation)] = name, annotation
            self.definitions[name] = self._define(annotation, name)
        return {"$ref": f"#/$defs/{self._names[id(annotation)][0]}"}

    def _source_reference(self, source: Any, is_whole: bool) -> Any:
        if not isinstance(source, dict):
            return source
        if (key := (id(source), is_whole)) not in self._names:
            name = str(len(self._names))
            self._names[key] = name, source
            self.definitions[name] = as_formatron_reads(source, self._source_reference, is_whole)
        return {"$ref": f"#/$defs/{self._names[key][0]}"}

    def _define(self, annotation: Any, name: str) -> dict[str, Any]:
        if is_callable_schema(annotation):
            annotation = _arguments(annotation._func)
        elif is_a(annotation, Schema) and not is_a(annotation, pydantic.BaseModel):
            fields = annotation.fields()
            return {
                "type": "object",
                "properties": {key: self.write(field.annotation) for key, field in fields.items()},
                "required": [key for key, field in fields.items() if field.required],
                "additionalProperties": False,
            }
        is_plain_model = is_a(annotation, pydantic.BaseModel) and not is_a(annotation, ClassSchema)
        return pydantic.TypeAdapter(annotation).json_schema(
            ref_template=f"#/$defs/{name}/$defs/{{model}}",
            schema_generator=Accepted if is_plain_model else _AsFormatron,
        )

    def _with_metadata(self, schema: dict[str, Any], metadata: dict[str, Any]) -> dict[str, Any]:
        found = {keyword: metadata[key] for key, keyword in _KEYWORDS.items() if key in metadata}
        for bound in "min", "max":
            if (count := metadata.get(f"{bound}_length")) is not None:
                found |= {bound + counted: count for counted in ("Length", "Items", "Properties")}
        if "pattern" in metadata:
            found["pattern"] = _whole(metadata["pattern"])
        if "prefix_items" in metadata:
            found["prefixItems"] = list(map(self.write, metadata["prefix_items"]))
        if not metadata.get("additional_items", True):
            found["items"] = False
        return schema | found
