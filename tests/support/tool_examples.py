"""Tools, and calls of them with arguments that are hard to write."""

import json

STOP = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "nights": {"type": "integer"}},
    "required": ["city"],
}
PARAMETERS = {
    "plan_trip": {
        "notes": {"type": "string"},
        "stops": {"type": "array", "items": STOP},
        "budget": {"type": "number"},
        "flexible": {"type": "boolean"},
    },
    "weather": {"city": {"type": "string", "maxLength": 40}, "unit": {"type": "string", "enum": ["C", "F"]}},
    "weather_all": {},
}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": "Does it.",
            "parameters": {
                "type": "object",
                "properties": {key: schema | {"description": "It."} for key, schema in properties.items()},
                "required": list(properties)[:1],
            },
        },
    }
    for name, properties in PARAMETERS.items()
]
TRIP = {
    "notes": 'Line one, with "quotes"\n  and <b>línea</b> 2: 東京 \\ it\'s {x}',
    "stops": [{"city": "São Paulo", "nights": 2}, {"city": "a, b: 'c'"}],
    "budget": 1200.5,
    "flexible": False,
}
CALLS = [("plan_trip", TRIP), ("weather", {"city": "42", "unit": "C"}), ("weather_all", {})]
QUESTION = [{"role": "user", "content": "Where to?"}]


def assistant(calls, content="", **fields):
    listed = [
        {"id": f"abcdefgh{number}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for number, (name, arguments) in enumerate(calls)
    ]
    return {"role": "assistant", "content": content, **fields} | ({"tool_calls": listed} if calls else {})


def calls_of(message):
    return [(call.name, call.arguments) for call in message.tool_calls]
