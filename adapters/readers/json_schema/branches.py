"""Turn a schema's logic into branches. A value is valid if it fits all the schemas of some branch."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from vocabridge.readers.json_schema.negation import excluding, negate
from vocabridge.readers.json_schema.patterns import Patterns
from vocabridge.readers.json_schema.schema import TRUE, TYPES, Schema, identity, type_of
from vocabridge.tree.limits import MAX_REPEAT, spend
from vocabridge.tree.nodes import reachable

_LOGIC = {"$ref", "$const", "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas"}
_MAX_BRANCHES = 1024


class Branch(tuple[Schema, ...]):
    """Schemas without logic, which all apply to one value."""

    def all(self, keyword: str) -> list[Any]:
        return [schema.keywords[keyword] for schema in self if keyword in schema.keywords]

    def source(self, *keywords: str) -> tuple[Schema, str]:
        """The first schema that has one of the keywords, and that keyword."""
        return next((schema, keyword) for keyword in keywords for schema in self if keyword in schema.keywords)

    def types(self) -> frozenset[str]:
        return TYPES.intersection(*self.all("type"))

    def required(self) -> list[str]:
        return [name for names in self.all("required") for name in names]

    def excluded(self) -> list[Any]:
        return [value for values in self.all("$except") for value in values]

    def values(self) -> list[Any] | None:
        """What every `enum` lists, if there is one."""
        if not (enums := self.all("enum")):
            return None
        types, listed = self.types(), {identity(value): value for value in enums[0]}
        kept: set[Hashable] = set(listed).intersection(*(map(identity, values) for values in enums[1:]))
        kept.difference_update(map(identity, self.excluded()))
        return [value for key, value in listed.items() if key in kept and type_of(value) in types]

    def counts(self, of: str) -> tuple[int, int | None]:
        """The bounds on `Length`, `Items` or `Properties`."""
        least, most = max(self.all("min" + of), default=0), min(self.all("max" + of), default=None)
        if least > MAX_REPEAT:
            schema, keyword = self.source("min" + of)
            raise schema.error(keyword, f"it is past the limit of {MAX_REPEAT:,}")
        return least, most and min(most, MAX_REPEAT)


class Logic:
    def __init__(self) -> None:
        self.patterns = Patterns()
        self._clauses: dict[Schema, list[tuple[str, list[Schema]]]] = {}
        self._negations: dict[Schema, Schema] = {}

    def branches(self, schemas: Iterable[Schema]) -> list[Branch]:
        found, pending = [], self._expand_all(schemas)[::-1]
        while pending:
            branch = pending.pop()
            if self._is_impossible(branch):
                continue
            # A `not` waits until last, when the rest of the branch most often proves that it has no effect.
            plain = Branch(schema for schema in branch if "$not" not in schema.keywords)
            waiting = [schema for schema in branch if "$not" in schema.keywords and self._may_fit(plain, schema)]
            if not waiting:
                found.append(plain)
                continue
            pending += self._expand(Branch((*plain, *waiting[1:])), self._negation(waiting[0]), ())[::-1]
            _check_count(len(found) + len(pending), waiting[0], waiting[0].keywords["$not"][0])
        return found

    def property_schemas(self, branch: Branch, name: str) -> list[Schema]:
        patterns = [key for schema in branch for key in schema.keywords.get("patternProperties", ())]
        return schemas_for_key(branch, name, {key for key in patterns if self._key_matches(branch, key, name)})

    def _key_matches(self, branch: Branch, pattern: str, name: str) -> bool:
        with branch.source("patternProperties")[0].blame("patternProperties"):
            return self.patterns.automaton(pattern).accepts(name)

    def _may_fit(self, branch: Branch, marker: Schema) -> bool:
        return not all(map(self._is_impossible, self._expand(branch, marker.keywords["$not"][1], ())))

    def _negation(self, marker: Schema) -> Schema:
        if marker not in self._negations:
            keyword, target = marker.keywords["$not"]
            alternatives = []
            for _, options in self._clauses_of(target):
                if len(options) == 1 and _is_plain(options[0]):
                    alternatives += negate(options[0], keyword)
                else:
                    alternatives.append(target.derive({"allOf": [excluding(option, keyword) for option in options]}))
            self._negations[marker] = marker.derive({"anyOf": alternatives})
        return self._negations[marker]

    def _expand_all(self, schemas: Iterable[Schema]) -> list[Branch]:
        return self._expand(Branch(), TRUE.derive({"allOf": list(schemas)}), ())

    def _expand(self, branch: Branch, schema: Schema, parents: tuple[Schema, ...]) -> list[Branch]:
        spend(8 + len(branch) // 2 + len(parents) // 8)
        if _is_plain(schema):
            grown = branch if schema in branch or not schema.keywords else Branch((*branch, schema))
            return [grown] if grown.types() else []
        if schema in parents:
            raise schema.error("$ref", "the schema refers to itself with no object or array in between")
        found = [branch]
        for keyword, options in self._clauses_of(schema):
            found = [
                new for old in found for option in options for new in self._expand(old, option, (*parents, schema))
            ]
            if len(options) > 1:
                _check_count(len(found), schema, keyword)
        return found

    def _clauses_of(self, schema: Schema) -> list[tuple[str, list[Schema]]]:
        if schema not in self._clauses:
            self._clauses[schema] = list(_clauses(schema))
        return self._clauses[schema]

    def _is_impossible(self, branch: Branch, depth: int = 2) -> bool:
        """Whether a quick look proves that no value fits."""
        spend(6 + len(branch))
        if branch.values() == []:
            return True
        if branch.types() != {"object"} or not depth:
            return False
        for name in branch.required():
            branches = self._expand_all(self.property_schemas(branch, name))
            if all(self._is_impossible(inner, depth - 1) for inner in branches):
                return True
        return False


def schemas_for_key(branch: Branch, name: str | None, matched: set[str]) -> list[Schema]:
    """What applies to the value of a key that matches just these patterns."""
    found = []
    for schema in branch:
        listed, by_pattern = schema.keywords.get("properties", {}), schema.keywords.get("patternProperties", {})
        own = [listed[name]] if name in listed else []
        own += [value for pattern, value in by_pattern.items() if pattern in matched]
        found += own or [schema.keywords.get("additionalProperties", TRUE)]
    spend(2 * len(branch))
    return found


def _is_plain(schema: Schema) -> bool:
    return _LOGIC.isdisjoint(schema.keywords)


def _check_count(count: int, schema: Schema, keyword: str) -> None:
    if count > _MAX_BRANCHES:
        raise schema.error(keyword, f"the number of cases is past the limit of {_MAX_BRANCHES:,}")


def _essentials(schemas: Iterable[Schema]) -> Branch:
    """The schemas, and those that they include without condition."""

    def included(schema: Schema) -> list[Schema]:
        return [*schema.keywords.get("allOf", ()), *filter(None, map(schema.keywords.get, ("$ref", "$const")))]

    return Branch(reachable(schemas, included))


def _are_tagged(options: list[Schema], types: frozenset[str]) -> bool:
    """Whether constants tell the options apart, so that they need not be compared in pairs."""

    def differ(branches: Iterable[Branch]) -> bool:
        tags = [branch.values() for branch in branches]
        found = [identity(tag) for values in tags for tag in values or ()]
        return None not in tags and len(found) == len(set(found))

    branches = [_essentials([option]) for option in options]
    return differ(branches) or any(
        all(name in branch.required() and branch.types() & types == {"object"} for branch in branches)
        and differ(_essentials(found[name] for found in b.all("properties") if name in found) for b in branches)
        for name in branches[0].required()
    )


def _clauses(schema: Schema) -> Iterator[tuple[str, list[Schema]]]:
    """Lists of alternatives that must all hold. They keep the written order, which is the order of the properties."""
    keywords = schema.keywords
    own = schema.derive({keyword: value for keyword, value in keywords.items() if keyword not in _LOGIC})
    if "properties" not in keywords:
        yield "", [own]
    for keyword, value in keywords.items():
        match keyword:
            case "properties":
                yield "", [own]
            case "$ref" | "$const":
                yield keyword, [value]
            case "allOf":
                yield from ((keyword, [part]) for part in value)
            case "anyOf":
                yield keyword, value
            case "oneOf" if _are_tagged(value, keywords.get("type", TYPES)):
                yield keyword, value
            case "oneOf":
                spend(len(value) ** 2 // 4)
                nots = [excluding(option, keyword) for option in value]
                yield (
                    keyword,
                    [schema.derive({"allOf": [one, *nots[:i], *nots[i + 1 :]]}) for i, one in enumerate(value)],
                )
            case "not":
                yield keyword, [excluding(value, keyword)]
            case "if" if "then" in keywords or "else" in keywords:
                cases = [value, keywords.get("then", TRUE)], [excluding(value, keyword), keywords.get("else", TRUE)]
                yield keyword, [schema.derive({"allOf": case}) for case in cases]
            case "dependentSchemas":
                for name, needed in value:
                    present = schema.derive({"type": frozenset({"object"}), "required": [name]})
                    yield keyword, [excluding(present, keyword), schema.derive({"allOf": [present, needed]})]
