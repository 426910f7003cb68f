"""JSON Schemas for Pydantic types. Importing this loads Pydantic."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema


class FieldsOnly(GenerateJsonSchema):
    """Leaves out the keys that Pydantic would ignore, on which a model could spend its whole budget."""

    def model_schema(self, schema: Any) -> dict[str, Any]:
        return _closed(super().model_schema(schema))

    def dataclass_schema(self, schema: Any) -> dict[str, Any]:
        return _closed(super().dataclass_schema(schema))

    def typed_dict_schema(self, schema: Any) -> dict[str, Any]:
        return _closed(super().typed_dict_schema(schema))


def _closed(found: dict[str, Any]) -> dict[str, Any]:
    if "properties" in found:
        found.setdefault("additionalProperties", False)  # `extra="allow"` has set it already
    return found
