"""The schema that Pydantic prints is often wider than what it accepts. This one is never wider."""

import zoneinfo
from typing import Any

import pydantic
from pydantic.json_schema import GenerateJsonSchema

from vocabridge.readers.python_types import addresses, numeric, temporal, texts

Json = dict[str, Any]

_SCALAR = {"type": ["null", "boolean", "number", "string"]}
_NEVER_KEYS = ("none", "tuple", "frozenset", "model", "dataclass")


class Accepted(GenerateJsonSchema):
    """Each method is given a core schema of its kind."""

    ignored_warning_kinds = {"skipped-choice", "skipped-discriminator"}  # noqa: RUF012

    def generate_inner(self, schema: Any) -> Json:
        found: Json = super().generate_inner(schema)
        if found.get("format") == "zoneinfo":
            return {"enum": sorted(zoneinfo.available_timezones())}
        # After a validator, Pydantic prints a bound under its own name.
        return found | numeric.bounds(found) if found.get("type") in ("integer", "number") else found

    def default_schema(self, schema: Any) -> Json:
        return self.generate_inner(schema["schema"])

    def model_schema(self, schema: Any) -> Json:
        return _closed(super().model_schema(schema))

    def dataclass_schema(self, schema: Any) -> Json:
        return _closed(super().dataclass_schema(schema))

    def typed_dict_schema(self, schema: Any) -> Json:
        return _closed(super().typed_dict_schema(schema))

    def model_field_schema(self, schema: Any) -> Json:
        alias = schema.get("validation_alias")
        paths = alias if isinstance(alias, list) and isinstance(alias[0], list) else [alias]
        is_only_nested = all(isinstance(path, list) and len(path) > 1 for path in paths)
        if is_only_nested and not (self._config.validate_by_name or self._config.populate_by_name):
            return self.handle_invalid_for_json_schema(schema, f"AliasPath{tuple(paths[0])}; set validate_by_name")
        return super().model_field_schema(schema)

    def tagged_union_schema(self, schema: Any) -> Json:
        """The tag is needed to choose an option, even where it has a default."""
        found = super().tagged_union_schema(schema)
        tags = [found["discriminator"]["propertyName"]] if "discriminator" in found else []
        return {"anyOf": found["oneOf"], "required": tags}

    def dict_schema(self, schema: Any) -> Json:
        found: Json = {"type": "object"}
        self.update_with_validations(found, schema, self.ValidationsMapping.object)
        if "values_schema" in schema:
            found["additionalProperties"] = self.generate_inner(schema["values_schema"])
        if "keys_schema" in schema and (keys := self._keys(schema["keys_schema"])) not in ({}, {"type": "string"}):
            found["propertyNames"] = keys
        return found

    frozendict_schema = ordered_dict_schema = counter_schema = dict_schema

    def set_schema(self, schema: Any) -> Json:
        found: Json = super().set_schema(schema)
        return found | {"items": found.get("items") or _SCALAR}

    frozenset_schema = set_schema

    def custom_error_schema(self, schema: Any) -> Json:
        return dict(_SCALAR) if schema["custom_error_type"] == "is_hashable" else super().custom_error_schema(schema)

    def json_schema(self, schema: Any) -> Json:
        return {"type": "string", "jsonOf": super().json_schema(schema)["contentSchema"]}

    def function_after_schema(self, schema: Any) -> Json:
        owner = getattr(schema["function"]["function"], "__self__", None)
        found: Json = super().function_after_schema(schema)
        if owner is pydantic.ByteSize:
            return numeric.byte_sizes(pydantic.ByteSize.byte_sizes)
        if owner in (pydantic.EmailStr, pydantic.NameEmail):
            return found | addresses.emails(has_name=owner is pydantic.NameEmail)
        if isinstance(owner, pydantic.EncodedStr) and owner.encoder.get_json_format() in texts.BASE64_OF_TEXT:
            return found | {"allOf": [{"pattern": texts.BASE64_OF_TEXT[owner.encoder.get_json_format()]}]}
        return found

    def str_schema(self, schema: Any) -> Json:
        is_stripped = schema.get("strip_whitespace", self._config.str_strip_whitespace)
        engine = schema.get("regex_engine", self._config.regex_engine)
        return texts.strings(super().str_schema(schema), schema.get("pattern"), engine, is_stripped)

    def bytes_schema(self, schema: Any) -> Json:
        return texts.byte_strings(self._config.val_json_bytes, schema.get("min_length", 0), schema.get("max_length"))

    def url_schema(self, schema: Any) -> Json:
        return addresses.urls(schema)

    multi_host_url_schema = url_schema

    def float_schema(self, schema: Any) -> Json:
        return numeric.floats(super().float_schema(schema))

    def decimal_schema(self, schema: Any) -> Json:
        return numeric.decimals(schema)

    def fraction_schema(self, schema: Any) -> Json:
        return numeric.fractions(schema, self._is_strict(schema))

    def complex_schema(self, schema: Any) -> Json:
        return numeric.complex_numbers(self._is_strict(schema))

    def date_schema(self, schema: Any) -> Json:
        return temporal.dates(schema)

    def time_schema(self, schema: Any) -> Json:
        return temporal.times(schema)

    def datetime_schema(self, schema: Any) -> Json:
        return temporal.datetimes(schema, self._is_strict(schema))

    def timedelta_schema(self, schema: Any) -> Json:
        return temporal.durations(schema, self._is_strict(schema))

    def _is_strict(self, schema: Any) -> bool:
        return bool(schema.get("strict", self._config.strict))

    def _keys(self, schema: Any) -> Json:
        listed = [getattr(each, "value", each) for each in schema.get("expected") or schema.get("members") or ()]
        is_unreadable = schema.get("sub_type") is None and not all(isinstance(each, str) for each in listed)
        if is_unreadable or schema["type"] in _NEVER_KEYS:
            return self.handle_invalid_for_json_schema(schema, "dict keys that Pydantic cannot read from JSON")
        found = self.generate_inner(schema)
        if not found or found.get("type") == "string":
            return found
        return {"anyOf": [found, {"jsonOf": {"allOf": [found], "type": ["boolean", "number"]}}]}


def _closed(found: Json) -> Json:
    """Without the keys that Pydantic would ignore, on which a model could spend its whole budget."""
    if "properties" in found:
        found.setdefault("additionalProperties", False)  # `extra="allow"` has set it already
    return found
