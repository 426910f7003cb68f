"""Turn a schema's logic into branches. A value is valid if it fits all the schemas of some branch."""

from collections.abc import Hashable, Iterable, Sequence

from vocabridge.readers.json_schema.branches import Branch, Patterns, schemas_for_key
from vocabridge.readers.json_schema.clauses import clauses, is_plain
from vocabridge.readers.json_schema.negation import excluding, negate
from vocabridge.readers.json_schema.schema import FALSE, TRUE, TYPES, Schema
from vocabridge.tree.limits import spend
from vocabridge.tree.nodes import reachable

_MAX_BRANCHES = 1024

_Case = tuple[tuple[Schema, ...], frozenset[str]]  # a branch in the making: its schemas and its types


class Logic:
    def __init__(self) -> None:
        self.patterns = Patterns()
        self._clauses: dict[Schema, list[tuple[str, list[Schema]]]] = {}
        self._derived: dict[Hashable, Schema] = {}  # so that a recursive schema comes back to the same branches
        self._impossible: dict[Hashable, bool] = {}

    def branches(self, schemas: Sequence[Schema]) -> list[Branch]:
        if len(schemas) == 1 and is_plain(schemas[0]) and "$not" not in schemas[0].keywords:  # as most are
            return [Branch((schemas[0],) if schemas[0].keywords else ())]
        found, pending = [], self._expand_all(schemas)[::-1]
        while pending:
            branch = pending.pop()
            if self._is_impossible(branch):
                continue
            # A `not` waits until last, when the rest of the branch most often proves that it has no effect.
            markers = [schema for schema in branch.schemas if "$not" in schema.keywords]
            plain = Branch(tuple(schema for schema in branch.schemas if schema not in markers)) if markers else branch
            waiting = [marker for marker in markers if self._may_fit(plain, marker)]
            if not waiting:
                found.append(self._without_unevaluated(plain))
                continue
            pending += self._expand_all([self._negation(waiting[0], plain)], (*plain.schemas, *waiting[1:]))[::-1]
            _check_count(len(found) + len(pending), waiting[0], waiting[0].keywords["$not"][0])
        return found

    def property_schemas(self, branch: Branch, name: str) -> list[Schema]:
        if "patternProperties" not in branch.keywords:
            return schemas_for_key(branch, name, set())
        patterns = [key for found in branch.all("patternProperties") for key in found]
        with branch.source("patternProperties")[0].blame("patternProperties"):
            return schemas_for_key(branch, name, {key for key in patterns if self.patterns.matches(key, name)})

    def _may_fit(self, branch: Branch, marker: Schema) -> bool:
        return not all(map(self._is_impossible, self._expand_all([marker.keywords["$not"][1]], branch.schemas)))

    def _negation(self, marker: Schema, branch: Branch) -> Schema:
        keyword, target = marker.keywords["$not"]
        names = tuple(branch.names())
        is_closed = FALSE in branch.all("additionalProperties") and "patternProperties" not in branch.keywords
        if (key := (marker, names, is_closed)) not in self._derived:
            alternatives = []
            for _, options in self._clauses_of(target):
                if len(options) == 1 and is_plain(options[0]):
                    alternatives += negate(options[0], keyword, self._unlisted_in(options[0], names, is_closed))
                else:
                    alternatives.append(target.derive({"allOf": [excluding(option, keyword) for option in options]}))
            self._derived[key] = marker.derive({"anyOf": alternatives})
        return self._derived[key]

    def _unlisted_in(self, schema: Schema, names: Iterable[str], are_all: bool) -> list[str] | None:
        """Those of the names that the schema's `additionalProperties` applies to, or None if that tells nothing."""
        if "additionalProperties" not in schema.keywords:
            return None
        listed, patterns = schema.keywords.get("properties", ()), schema.keywords.get("patternProperties", ())
        found = [n for n in names if n not in listed and not any(self.patterns.matches(p, n) for p in patterns)]
        return found if found or are_all else None

    def _without_unevaluated(self, branch: Branch) -> Branch:
        """Each `unevaluated` keyword becomes a plain one, now that it is known which schemas apply beside it."""
        if "$unevaluated" not in branch.keywords:
            return branch
        return Branch(tuple(self._as_plain(s, branch) if "$unevaluated" in s.keywords else s for s in branch.schemas))

    def _as_plain(self, marker: Schema, branch: Branch) -> Schema:
        keyword, rest, holder = marker.keywords["$unevaluated"]
        inside = set(reachable([holder], self._alternatives_in)) - {marker}
        beside = Branch(tuple(schema for schema in branch.schemas if schema in inside))
        if (key := (marker, beside.schemas)) not in self._derived:
            self._derived[key] = marker.derive(_evaluating(beside, keyword, rest))
        return self._derived[key]

    def _alternatives_in(self, schema: Schema) -> list[Schema]:
        return [] if is_plain(schema) else [option for _, options in self._clauses_of(schema) for option in options]

    def _expand_all(self, schemas: Iterable[Schema], start: tuple[Schema, ...] = ()) -> list[Branch]:
        cases = [(start, TYPES.intersection(*(schema.keywords.get("type", TYPES) for schema in start)))]
        for schema in schemas:
            cases = [new for old in cases for new in self._expand(old, schema, ())]
            _check_count(len(cases), schema, "anyOf")
        return [Branch(found) for found, _ in cases]

    def _expand(self, case: _Case, schema: Schema, parents: tuple[Schema, ...]) -> list[_Case]:
        schemas, types = case
        spend(4 + len(schemas) // 4 + len(parents) // 8)
        if is_plain(schema):
            if schema in schemas or not schema.keywords:
                return [case]
            types = types & schema.keywords.get("type", types)
            return [((*schemas, schema), types)] if types else []
        if schema in parents:
            raise schema.error("$ref", "the schema refers to itself with no object or array in between")
        cases = [case]
        for keyword, options in self._clauses_of(schema):
            cases = [
                new for old in cases for option in options for new in self._expand(old, option, (*parents, schema))
            ]
            if len(options) > 1:
                _check_count(len(cases), schema, keyword)
        return cases

    def _clauses_of(self, schema: Schema) -> list[tuple[str, list[Schema]]]:
        if schema not in self._clauses:
            self._clauses[schema] = list(clauses(schema))
        return self._clauses[schema]

    def _is_impossible(self, branch: Branch, depth: int = 2) -> bool:
        """Whether a quick look proves that no value fits."""
        spend(6 + 2 * len(branch.schemas))
        if branch.values() == []:
            return True
        if branch.types != {"object"} or not depth:
            return False
        return any(self._fits_none(self.property_schemas(branch, name), depth - 1) for name in branch.required())

    def _fits_none(self, schemas: list[Schema], depth: int) -> bool:
        key = tuple(schema for schema in schemas if schema is not TRUE), depth
        if key not in self._impossible:
            self._impossible[key] = all(self._is_impossible(branch, depth) for branch in self._expand_all(key[0]))
        return self._impossible[key]


def _evaluating(beside: Branch, keyword: str, rest: Schema) -> dict[str, object]:
    """The keywords that apply `rest` to the items or properties which a branch leaves alone."""
    catch_all = "items" if keyword == "unevaluatedItems" else "additionalProperties"
    if catch_all in beside.keywords or any(inner[0] == keyword for inner in beside.all("$unevaluated")):
        return {}
    if catch_all == "items":
        count = max(map(len, beside.all("prefixItems")), default=0)
        either = rest.derive({"anyOf": [rest, *(wanted[0] for wanted in beside.all("$contains"))]})
        return {"prefixItems": [TRUE] * count, "items": either} if count else {"items": either}
    maps = (each for each in ("properties", "patternProperties") if each in beside.keywords)
    return {each: {name: TRUE for found in beside.all(each) for name in found} for each in maps} | {catch_all: rest}


def _check_count(count: int, schema: Schema, keyword: str) -> None:
    if count > _MAX_BRANCHES:
        cause = f"the number of cases is past the limit of {_MAX_BRANCHES:,}; tell them apart with a 'const' property"
        raise schema.error(keyword, cause)
