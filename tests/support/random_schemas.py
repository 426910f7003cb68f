"""Seeded random JSON Schemas."""

KEYS = ["a", "b", "ab", "é"]
VALUES = [None, True, 0, 1, -5, 10, 0.5, 1.5, "", "a", "ab", "bb\n", [], [1], ["a", 1], [1, 1]]
VALUES += [{}, {"a": 1}, {"b": "a"}]
PATTERNS = ["^a", "b$", "^[ab]+$", r"^\d{1,2}$", "a|é", "^(?!a)", r"\n"]


def random_schema(rng, depth):
    """Any keywords together, most of which apply to only some of the values."""

    def inner():
        return random_schema(rng, depth - 1)

    def several():
        return [inner() for _ in range(rng.randint(1, 3))]

    simple = {
        "type": lambda: rng.sample(["null", "boolean", "integer", "number", "string", "array", "object"], 2),
        "enum": lambda: rng.sample(VALUES, 5),
        "pattern": lambda: rng.choice(PATTERNS),
        "required": lambda: rng.sample(KEYS, 1),
        "multipleOf": lambda: rng.choice([0.5, 5]),
        **dict.fromkeys(
            ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], lambda: rng.choice([-5, 0, 1.5, 10])
        ),
        **dict.fromkeys(["minLength", "maxLength", "minItems", "maxItems", "maxProperties"], lambda: rng.randint(0, 2)),
        "minProperties": lambda: 1,
        "uniqueItems": lambda: True,
        **dict.fromkeys(["minContains", "maxContains"], lambda: rng.randint(0, 2)),
    }
    nested = {
        **dict.fromkeys(["items", "additionalProperties", "propertyNames", "not", "if", "then"], inner),
        **dict.fromkeys(["contains", "unevaluatedItems", "unevaluatedProperties"], inner),
        **dict.fromkeys(["anyOf", "allOf", "oneOf", "prefixItems"], several),
        "properties": lambda: {key: inner() for key in rng.sample(KEYS, 2)},
        "patternProperties": lambda: {rng.choice(PATTERNS[::2]): inner()},
        "dependentSchemas": lambda: {rng.choice(KEYS): inner()},
    }
    if rng.random() < 0.1:
        return rng.random() < 0.5
    chosen = rng.sample(list(simple), rng.randint(1, 3)) + rng.sample(list(nested), depth and rng.randint(0, 2))
    return {keyword: (simple | nested)[keyword]() for keyword in chosen}


def shaped_schema(rng, depth, is_ordered, kind=None):
    """One type for each value, as people write schemas. If it `is_ordered`, no object leaves its keys' order free."""

    def inner():
        return shaped_schema(rng, depth - 1, is_ordered)

    def sometimes(chance, **keywords):
        return {keyword: make() for keyword, make in keywords.items() if rng.random() < chance}

    def counts(of, highest):
        return sometimes(0.3, **{"min" + of: lambda: rng.randint(0, 2), "max" + of: lambda: rng.randint(2, highest)})

    match kind or rng.choice(["string", "number", "other", *["array", "object", "union"] * (depth > 0)]):
        case "string":
            rare = sometimes(0.2, pattern=lambda: rng.choice(PATTERNS), enum=lambda: rng.sample(KEYS, 2))
            return {"type": "string"} | counts("Length", 12) | rare
        case "number":
            bounds = sometimes(0.3, maximum=lambda: 10, exclusiveMinimum=lambda: -1.5, multipleOf=lambda: 0.5)
            return {"type": rng.choice(["integer", "number"])} | bounds
        case "other":
            return rng.choice([True, {"type": ["null", "boolean"]}, {"$ref": "#/$defs/shared"}, {"const": [1, "a"]}])
        case "array":
            rare = sometimes(0.3, prefixItems=lambda: [inner(), inner()]) or sometimes(0.2, contains=inner)
            return {"type": "array", "items": inner()} | counts("Items", 3) | rare
        case "object":
            names = rng.sample([*KEYS, "", 'a"', "a/"], 3)
            schema = {"type": "object", "properties": {name: inner() for name in names}}
            schema["required"] = names if is_ordered else rng.sample(names, rng.randint(0, 2))
            schema |= sometimes(0.7, additionalProperties=lambda: rng.choice([False, inner()]))
            schema |= sometimes(0.15, minProperties=lambda: 1, maxProperties=lambda: 3)
            return schema | sometimes(0.15, patternProperties=lambda: {"^1": inner()})
    kind = rng.choice([None, "string", "array", "object"])  # options of one type stay rivals for longest
    return {"anyOf": [shaped_schema(rng, depth - (not kind), is_ordered, kind) for _ in range(2)]}
