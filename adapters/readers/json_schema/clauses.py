"""One schema's logic as clauses: lists of alternatives, of which one from each must hold."""

from collections.abc import Iterable, Iterator

from vocabridge.readers.json_schema.branches import Branch
from vocabridge.readers.json_schema.negation import excluding
from vocabridge.readers.json_schema.schema import FALSE, TRUE, TYPES, UNEVALUATED, Schema, identity
from vocabridge.tree.limits import spend
from vocabridge.tree.nodes import reachable

_LOGIC = {"$ref", "$const", "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", *UNEVALUATED}
_FEW_OPTIONS = 6


def is_plain(schema: Schema) -> bool:
    return _LOGIC.isdisjoint(schema.keywords)


def _essentials(schemas: Iterable[Schema]) -> Branch:
    """The schemas, and those that they include without condition."""

    def included(schema: Schema) -> list[Schema]:
        return [*schema.keywords.get("allOf", ()), *filter(None, map(schema.keywords.get, ("$ref", "$const")))]

    return Branch(tuple(reachable(schemas, included)))


def _are_tagged(options: list[Schema], types: frozenset[str]) -> bool:
    """Whether constants tell the options apart, so that they need not be compared in pairs."""

    def differ(branches: Iterable[Branch]) -> bool:
        tags = [branch.values() for branch in branches]
        found = [identity(tag) for values in tags for tag in values or ()]
        return None not in tags and len(found) == len(set(found))

    branches = [_essentials([option]) for option in options]
    return differ(branches) or any(
        all(name in branch.required() and branch.types & types == {"object"} for branch in branches)
        and differ(_essentials(found[name] for found in b.all("properties") if name in found) for b in branches)
        for name in branches[0].required()
    )


def _exclusive_cases(options: list[Schema]) -> Iterator[list[Schema]]:
    """Each option, with what rules out the others.

    Among many objects, one that requires a key of its own is ruled out by the lack of that key. The exact negation
    would also allow the key with a wrong value, and so double the number of cases for each option.
    """
    spend(len(options) ** 2)
    nots = [excluding(option, "oneOf") for option in options]
    branches = [_essentials([option]) for option in options]
    for option, own in zip(options, branches, strict=True):
        case, names = [option], set(own.names())
        is_one_of_many = len(options) > _FEW_OPTIONS and bool(names) and own.types in ({"object"}, TYPES)
        for other, negated in zip(branches, nots, strict=True):
            if is_one_of_many and (keys := [name for name in other.required() if name not in names]):
                case.append(option.derive({"type": frozenset({"object"}), "properties": {keys[0]: FALSE}}))
            elif other is not own:
                case.append(negated)
        yield case


def clauses(schema: Schema) -> Iterator[tuple[str, list[Schema]]]:
    """Lists of alternatives that must all hold. They keep the written order, which is the order of the properties."""
    keywords = schema.keywords
    own = schema.derive({keyword: value for keyword, value in keywords.items() if keyword not in _LOGIC})
    if "properties" not in keywords and own.keywords:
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
                yield keyword, [schema.derive({"allOf": case}) for case in _exclusive_cases(value)]
            case "unevaluatedItems" | "unevaluatedProperties":
                yield keyword, [schema.derive({"$unevaluated": (keyword, value, schema)})]
            case "not":
                yield keyword, [excluding(value, keyword)]
            case "if" if not keywords.keys().isdisjoint(("then", "else", *UNEVALUATED)):
                cases = [value, keywords.get("then", TRUE)], [excluding(value, keyword), keywords.get("else", TRUE)]
                yield keyword, [schema.derive({"allOf": case}) for case in cases]
            case "dependentSchemas":
                for name, needed in value:
                    present = schema.derive({"type": frozenset({"object"}), "required": [name]})
                    yield keyword, [excluding(present, keyword), schema.derive({"allOf": [present, needed]})]
