"""A node for each set of schemas that some value must fit."""

import json
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

from vocabridge.errors import GrammarError
from vocabridge.readers.json_schema import numbers, strings
from vocabridge.readers.json_schema.branches import Branch, schemas_for_key
from vocabridge.readers.json_schema.embedded import as_content
from vocabridge.readers.json_schema.envelopes import unwrapped
from vocabridge.readers.json_schema.logic import Logic
from vocabridge.readers.json_schema.negation import excluding
from vocabridge.readers.json_schema.schema import FALSE, TRUE, Schema, identity, load, type_of
from vocabridge.readers.json_schema.variety import variety
from vocabridge.tree import finite
from vocabridge.tree.analysis import prune
from vocabridge.tree.json_nodes import (
    ANY_STRING,
    AnyBut,
    AnyValue,
    Array,
    Common,
    Contains,
    Member,
    Object,
    Other,
    Punctuation,
    String,
    checked,
)
from vocabridge.tree.limits import MAX_REPEAT, load_json, spend
from vocabridge.tree.nodes import NOTHING, Node, Rule, Text, alt
from vocabridge.tree.spelling import spellings

_SCALAR_KEYWORDS = frozenset([*strings.KEYWORDS, *numbers.KEYWORDS, "$refuse"])
_KEYWORD_VALUES = {value: Common(Text(json.dumps(value))) for value in (None, True, False)}
_ONE_SPELLING = TRUE.derive({"$once": True})  # for keys and unique items, which are compared by their text
_FEW_CHOICES = 8
_MAX_OPEN = 24  # containers inside each other; the next one waits its turn, or Python's stack could run out
_ON_ONE_LINE = Punctuation(1)


def read_schema(text: str, punctuation: Punctuation) -> Node:
    root = _Compiler(punctuation).compile([load(unwrapped(load_json(text)))])
    if root is NOTHING:
        raise GrammarError("the schema is unsatisfiable: no JSON value fits it")
    return root


class _Compiler:
    def __init__(self, punctuation: Punctuation) -> None:
        self._logic = Logic()
        self._patterns = self._logic.patterns
        self._punctuation = punctuation
        scalars = [*_KEYWORD_VALUES.values(), numbers.unbounded(has_fractions=True), ANY_STRING]
        self._nodes: dict[Hashable, Node] = {(): AnyValue(scalars, punctuation)}
        self._values: dict[tuple[Schema, ...], Node] = {(FALSE,): NOTHING}
        self._open: list[Hashable] = []
        self._deferred: list[tuple[Rule, Branch]] = []

    def compile(self, schemas: Sequence[Schema]) -> Node:
        root = self._value(schemas)
        for rule, branch in self._deferred:
            rule.body = alt(self._options(branch))
        # Only a rule can hide that it matches nothing.
        return prune(root) if self._deferred else root

    def _value(self, schemas: Sequence[Schema]) -> Node:
        if (node := self._values.get(key := tuple(schemas))) is None:
            branches = self._logic.branches(schemas)
            node = self._node(branches[0]) if len(branches) == 1 else alt(map(self._node, branches))
            self._values[key] = node
        return node

    def _node(self, branch: Branch) -> Node:
        key: Hashable = branch.schemas
        if "enum" not in branch.keywords and branch.types.isdisjoint(("array", "object")):
            # Most values are scalars like many others, and sharing their nodes keeps the grammar small.
            key = branch.types, repr([item for item in branch.keywords.items() if item[0] in _SCALAR_KEYWORDS])
        if key in self._nodes:
            return self._nodes[key]
        if key in self._open or len(self._open) == _MAX_OPEN:
            self._nodes[key] = rule = Rule()
            self._deferred.append((rule, branch))
            return rule
        self._open.append(key)
        node = alt(self._options(branch))
        self._open.pop()
        return self._nodes.setdefault(key, node)

    def _options(self, branch: Branch) -> Iterator[Node]:
        values = branch.values()
        types = branch.types if values is None else set(map(type_of, values))
        _check_supported(branch, types)
        if values is not None:
            yield from (node for value in values for node in self._constant(branch, value))
            return
        excluded = branch.excluded()
        for value, node in _KEYWORD_VALUES.items():
            if type_of(value) in types and not any(value is other for other in excluded):
                yield node
        if "integer" in types or "fraction" in types:
            yield numbers.numbers(self._patterns, branch)
        if "string" in types:
            yield strings.strings(self._patterns, branch, self._embedded(branch))
        if any(type_of(value) in types for value in excluded if isinstance(value, list | dict)):
            raise branch.source("$except")[0].error("enum", "only scalars can be excluded")
        if "array" in types:
            yield self._array(branch)
        if "object" in types:
            yield self._object(branch)

    def _constant(self, branch: Branch, value: Any) -> list[Node]:
        """The ways to write a listed value, if it fits the other keywords."""
        if isinstance(value, str):
            fits = strings.fits(self._patterns, branch, self._embedded(branch), value)
            return [Text(f'"{spelling}"') for spelling in spellings(value)] if fits else []
        if isinstance(value, list):
            items = [TRUE.derive({"enum": [item]}) for item in value]
            exact = TRUE.derive({"prefixItems": items, "minItems": len(value), "maxItems": len(value)})
            if any(branch.all("uniqueItems")) and len(set(map(identity, value))) < len(value):
                return []
            if not all(self._is_contained(value, *wanted) for wanted in branch.all("$contains")):
                return []
            return [self._items(Branch((exact, *branch.schemas)))]
        if isinstance(value, dict):
            listed = {name: TRUE.derive({"enum": [item]}) for name, item in value.items()}
            exact = TRUE.derive({"properties": listed, "required": list(value), "additionalProperties": FALSE})
            return [self._object(Branch((exact, *branch.schemas)))]
        is_number = type_of(value) in ("integer", "fraction")
        if is_number and not (abs(value) < math.inf and numbers.fits(self._patterns, branch, value)):
            return []
        return [Text(json.dumps(value))]

    def _embedded(self, branch: Branch) -> list[Node]:
        if not (schemas := branch.all("jsonOf")):
            return []
        with branch.source("jsonOf")[0].blame("jsonOf"):
            compiler = _Compiler(_ON_ONE_LINE)  # its own, so that the value is whole at once
            value = compiler.compile([*schemas, _ONE_SPELLING] if "$once" in branch.keywords else schemas)
            return [as_content(self._patterns.terms, value)]

    def _is_contained(self, items: list[Any], schema: Schema, least: int, most: int | None) -> bool:
        count = sum(self._fits(item, [schema]) for item in items)
        return least <= count <= (count if most is None else most)

    def _fits(self, value: Any, schemas: Sequence[Schema]) -> bool:
        cases = self._logic.branches([TRUE.derive({"enum": [value]}), *schemas])
        return any(option is not NOTHING for case in cases for option in self._options(case))

    def _array(self, branch: Branch) -> Node:
        is_unique = any(branch.all("uniqueItems")) and branch.counts("Items")[1] not in (0, 1)
        has_contains = "$contains" in branch.keywords
        if is_unique and (has_contains or branch.all("prefixItems")):
            cause = "it cannot be combined with 'prefixItems' or 'contains'; leave one of them out"
            raise branch.source("uniqueItems")[0].error("uniqueItems", cause)
        if has_contains and branch.all("prefixItems"):
            cause = "it cannot be combined with 'prefixItems'; put the item that must be there into 'prefixItems'"
            raise branch.source("$contains")[0].error("contains", cause)
        if is_unique:
            return self._unique_array(branch)
        return self._array_that_contains(branch) if has_contains else self._items(branch)

    def _unique_array(self, branch: Branch) -> Node:
        least, most = branch.counts("Items")
        cases = self._logic.branches([*branch.all("items"), _ONE_SPELLING])
        item = alt(map(self._node, cases))
        count = variety(self._patterns.terms, item, MAX_REPEAT)
        if item is not NOTHING and count < least:
            cause = f"its items do not plainly have {least} different values; lower 'minItems'"
            raise branch.source("uniqueItems")[0].error("uniqueItems", cause)
        choices: dict[Hashable, list[Node]] = defaultdict(list)
        if all("enum" in case.keywords for case in cases):
            for case in cases:
                for value in case.values() or ():
                    choices[identity(value)] += self._constant(case, value)
        few = tuple(map(alt, filter(None, choices.values()))) if len(choices) <= _FEW_CHOICES else ()
        array = Array((), item, least, most, self._punctuation, is_unique=True, choices=few, variety=count)
        array.path = branch.source("uniqueItems")[0].path
        return checked(array)

    def _array_that_contains(self, branch: Branch) -> Node:
        """An item that is not counted may still fit a `contains`, unless that has a most."""
        items, wanted = branch.all("items"), branch.all("$contains")
        limited = {schema: excluding(schema, "maxContains") for schema, _, most in wanted if most is not None}
        contains = [
            Contains(self._value([*items, schema, *(limited[s] for s in limited if s is not schema)]), least, most)
            for schema, least, most in wanted
        ]
        if any(most is not None and most < least for _, least, most in wanted):
            return NOTHING
        rest = self._value([TRUE, *items, *limited.values()])
        return checked(Array((), rest, *branch.counts("Items"), self._punctuation, tuple(contains)))

    def _items(self, branch: Branch) -> Node:
        def schemas_at(index: int) -> Iterator[Schema]:
            for schema in branch.schemas:
                first = schema.keywords.get("prefixItems", ())
                yield first[index] if index < len(first) else schema.keywords.get("items", TRUE)

        listed = max(map(len, branch.all("prefixItems")), default=0)
        *first, rest = [self._value(list(schemas_at(index))) for index in range(listed + 1)]
        return checked(Array(tuple(first), rest, *branch.counts("Items"), self._punctuation))

    def _object(self, branch: Branch) -> Node:
        required = dict.fromkeys(branch.required())
        names = branch.names()
        spend(10 + 4 * len(names))
        # Only a schema that both lists a member and requires it says where that member stands.
        groups = {
            name: schema
            for schema in branch.schemas
            for name in schema.keywords.get("required", ())
            if name in schema.keywords.get("properties", ())
        }
        members = [
            Member(name, self._member_value(branch, name), name in required, groups.get(name, name)) for name in names
        ]
        others = tuple(self._others(branch, names))
        least, most = branch.counts("Properties")
        node = Object(tuple(members), others, least, most, self._punctuation)
        if node.counts_others:
            node.path = branch.source("minProperties")[0].path
            keys = sum(variety(self._patterns.terms, other.key, least) for other in others)
            if keys + len(members) < least:
                cause = f"there are not plainly {least} different keys; lower it"
                raise branch.source("minProperties")[0].error("minProperties", cause)
        return checked(node)

    def _member_value(self, branch: Branch, name: str) -> Node:
        schemas = self._logic.property_schemas(branch, name)
        if FALSE in schemas or ((rules := branch.all("propertyNames")) and not self._fits(name, rules)):
            return NOTHING
        return self._value(schemas)

    def _others(self, branch: Branch, names: list[str]) -> Iterator[Other]:
        """One for each set of patterns that a key which is not listed can match."""
        patterns = list(dict.fromkeys(pattern for found in branch.all("patternProperties") for pattern in found))
        if not patterns and "propertyNames" not in branch.keywords:
            key = String(AnyBut(frozenset(names)), any_escape=False) if names else ANY_STRING
            if (value := self._value(schemas_for_key(branch, None, set()))) is not NOTHING:
                yield Other(key, value)
            return
        origin = branch.source("patternProperties", "propertyNames")[0]
        with origin.blame("patternProperties"):
            overlaps = finite.overlaps(self._patterns.terms, list(map(self._patterns.node, patterns)))
        for indices in overlaps:
            matched = {patterns[index] for index in indices}
            if (value := self._value(schemas_for_key(branch, None, matched))) is NOTHING:
                continue
            # A pattern that never overlaps these need not be excluded.
            rivals = {patterns[index] for others in overlaps if indices <= others for index in others}
            rules = [origin.derive({"pattern" if p in matched else "$without": p}) for p in patterns if p in rivals]
            unlisted = origin.derive({"type": frozenset({"string"}), "$except": names})
            for inner in self._logic.branches([unlisted, _ONE_SPELLING, *rules, *branch.all("propertyNames")]):
                if (keys := alt(self._options(inner))) is not NOTHING:
                    yield Other(keys, value)


def _check_supported(branch: Branch, types: Iterable[str]) -> None:
    for schema in branch.schemas:
        for kind, keyword in schema.keywords.get("$refuse", {}).items():
            if kind in types:
                raise schema.error(keyword, "it is not supported; say instead what the value must be")
