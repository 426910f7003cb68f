"""A rule for each set of schemas that some value must fit."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from vocabridge.readers.json_schema import numbers
from vocabridge.readers.json_schema.branches import Branch, Logic, schemas_for_key
from vocabridge.readers.json_schema.containers import Containers, Member
from vocabridge.readers.json_schema.schema import FALSE, TRUE, Schema, identity, load, type_of
from vocabridge.readers.json_schema.spelling import escape
from vocabridge.readers.json_schema.strings import KEYWORDS as STRING_KEYWORDS
from vocabridge.readers.json_schema.strings import Strings
from vocabridge.tree import finite
from vocabridge.tree.analysis import prune
from vocabridge.tree.limits import load_json
from vocabridge.tree.nodes import NOTHING, Node, Rule, alt, seq

_MAX_DISTINCT = 8
_SCALAR_KEYWORDS = (*STRING_KEYWORDS, *numbers.KEYWORDS, "$refuse")


def read_schema(text: str, max_whitespace: int) -> Node:
    root = _Compiler(max_whitespace).compile(load(load_json(text)))
    return prune(root, "the schema is unsatisfiable: no JSON value fits it")


class _Compiler:
    def __init__(self, max_whitespace: int) -> None:
        self._logic = Logic()
        self._strings = Strings(self._logic.patterns)
        self._containers = Containers(max_whitespace)
        self._rules: dict[Branch, Rule] = {}
        self._pending: list[Branch] = []
        self._scalars: dict[str, Node] = {}
        self._text = cache(seq)

    def compile(self, schema: Schema) -> Node:
        root = self._value([schema])
        for branch in self._pending:
            self._rules[branch].body = alt(self._options(branch))
        return root

    def _value(self, schemas: Iterable[Schema]) -> Node:
        return alt(map(self._rule, self._logic.branches(schemas)))

    def _rule(self, branch: Branch) -> Node:
        if not branch.all("enum") and (types := branch.types()).isdisjoint(("array", "object")):
            # Most values are scalars like many others, and sharing their rules keeps the grammar small.
            key = repr((sorted(types), [branch.all(keyword) for keyword in _SCALAR_KEYWORDS]))
            if key not in self._scalars:
                self._scalars[key] = Rule(alt(self._options(branch)))
            return self._scalars[key]
        if branch not in self._rules:
            self._rules[branch] = Rule()
            self._pending.append(branch)
        return self._rules[branch]

    def _options(self, branch: Branch) -> Iterator[Node]:
        values = branch.values()
        types = branch.types() if values is None else set(map(type_of, values))
        _check_supported(branch, types)
        if values is not None:
            yield from (self._constant(branch, value) for value in values)
            return
        excluded = branch.excluded()
        for value in None, True, False:
            if type_of(value) in types and not any(value is other for other in excluded):
                yield self._text(json.dumps(value))
        if "integer" in types or "fraction" in types:
            yield numbers.numbers(branch)
        if "string" in types:
            yield self._strings.strings(branch)
        if any(type_of(value) in types for value in excluded if isinstance(value, list | dict)):
            raise branch.source("$except")[0].error("enum", "an array or object cannot be excluded")
        if "array" in types:
            yield self._array(branch)
        if "object" in types:
            yield self._object(branch)

    def _constant(self, branch: Branch, value: Any) -> Node:
        if isinstance(value, list):
            items = [TRUE.derive({"enum": [item]}) for item in value]
            exact = TRUE.derive({"prefixItems": items, "minItems": len(value), "maxItems": len(value)})
            if any(branch.all("uniqueItems")) and len(set(map(identity, value))) < len(value):
                return NOTHING
            return self._items(Branch((exact, *branch)))
        if isinstance(value, dict):
            listed = {name: TRUE.derive({"enum": [item]}) for name, item in value.items()}
            exact = TRUE.derive({"properties": listed, "required": list(value), "additionalProperties": FALSE})
            return self._object(Branch((exact, *branch)))
        if isinstance(value, str):
            return self._text(f'"{escape(value)}"') if self._strings.fits(branch, value) else NOTHING
        is_number = type_of(value) in ("integer", "fraction")
        return NOTHING if is_number and not numbers.fits(branch, value) else self._text(json.dumps(value))

    def _array(self, branch: Branch) -> Node:
        least, most = branch.counts("Items")
        if not any(branch.all("uniqueItems")) or most in (0, 1):
            return self._items(branch)
        options = [(inner, inner.values()) for inner in self._logic.branches(branch.all("items"))]
        ways = defaultdict(list)
        for inner, values in options:
            for value in values or ():
                _check_supported(inner, [type_of(value)])
                ways[identity(value)].append(self._constant(inner, value))
        if branch.all("prefixItems") or any(values is None for _, values in options) or len(ways) > _MAX_DISTINCT:
            cause = f"the items must come from an enum of at most {_MAX_DISTINCT} values"
            raise branch.source("uniqueItems")[0].error("uniqueItems", cause)
        return self._containers.distinct(list(map(alt, ways.values())), least, most)

    def _items(self, branch: Branch) -> Node:
        def schemas_at(index: int) -> Iterator[Schema]:
            for schema in branch:
                first = schema.keywords.get("prefixItems", ())
                yield first[index] if index < len(first) else schema.keywords.get("items", TRUE)

        *first, rest = (
            self._value(schemas_at(i)) for i in range(max(map(len, branch.all("prefixItems")), default=0) + 1)
        )
        return self._containers.array(first, rest, *branch.counts("Items"))

    def _object(self, branch: Branch) -> Node:
        required = dict.fromkeys(branch.required())
        names = list(dict.fromkeys([*(name for listed in branch.all("properties") for name in listed), *required]))
        members = []
        for name in names:
            key = self._key(branch, name)
            members.append(Member(key, self._value(self._logic.property_schemas(branch, name)), name in required))
        other_pair = alt(self._other_pairs(branch, names))
        least, most = branch.counts("Properties")
        if other_pair is not NOTHING and least > len(required) + 1:
            raise branch.source("minProperties")[0].error("minProperties", "a repeated key would count twice")
        return self._containers.object(members, other_pair, least, most)

    def _key(self, branch: Branch, name: str) -> Node:
        if rules := branch.all("propertyNames"):
            branches = self._logic.branches([TRUE.derive({"enum": [name]}), *rules])
            return alt(option for inner in branches for option in self._options(inner))
        return self._text(f'"{escape(name)}"')

    def _other_pairs(self, branch: Branch, names: list[str]) -> Iterator[Node]:
        """A pair for each set of patterns that a key which is not listed can match."""
        patterns = list(dict.fromkeys(pattern for found in branch.all("patternProperties") for pattern in found))
        origin = branch.source("patternProperties")[0] if patterns else TRUE
        with origin.blame("patternProperties"):
            overlaps = finite.overlaps([self._logic.patterns.automaton(pattern) for pattern in patterns])
        for indices in overlaps:
            matched = {patterns[index] for index in indices}
            if (value := self._value(schemas_for_key(branch, None, matched))) is not NOTHING:
                # A pattern that never overlaps these need not be excluded.
                rivals = {patterns[index] for others in overlaps if indices <= others for index in others}
                rules = [origin.derive({"pattern" if p in matched else "$without": p}) for p in patterns if p in rivals]
                unlisted = origin.derive({"type": frozenset({"string"}), "$except": names})
                yield self._containers.pair(self._value([unlisted, *rules, *branch.all("propertyNames")]), value)


def _check_supported(branch: Branch, types: Iterable[str]) -> None:
    for schema in branch:
        for kind, keyword in schema.keywords.get("$refuse", {}).items():
            if kind in types:
                raise schema.error(keyword, "it is not supported")
