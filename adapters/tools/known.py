"""Formats that users can name, for a model whose own template writes no calls. Each is a small template."""


def _template(call: str, opening: str = "", between: str = "", closing: str = "") -> str:
    calls = f"{{% for call in message.tool_calls %}}{{% set f = call.function %}}{call}"
    calls += f"{{% if not loop.last %}}{between}{{% endif %}}{{% endfor %}}"
    optional = f"{{% if message.tool_calls %}}{opening}{calls}{closing}{{% endif %}}"
    return f"{{% for message in messages %}}{{{{ message.content }}}}{optional}{{% endfor %}}{{# </think> #}}"


def _each_argument(written: str) -> str:
    return f"{{% for key, value in f.arguments.items() %}}{written}{{% endfor %}}"


_AS_OBJECT = '{"name": "{{ f.name }}", "arguments": {{ f.arguments | tojson }}}'
_TAG = "<parameter={{ key }}>\n{{ value if value is string else value | tojson }}\n</parameter>\n"
_KEYWORD = "{{ key }}={{ value | tojson }}{{ '' if loop.last else ', ' }}"

KNOWN = {
    "hermes": _template(f"<tool_call>\n{_AS_OBJECT}\n</tool_call>", between=" "),
    "mistral": _template("[TOOL_CALLS]{{ f.name }}[ARGS]{{ f.arguments | tojson }}"),
    "json": _template(_AS_OBJECT, between=" "),
    "xml": _template(
        f"<tool_call>\n<function={{{{ f.name }}}}> {_each_argument(_TAG)}</function>\n</tool_call>", between=" "
    ),
    "python": _template(
        f"{{{{ f.name }}}}({_each_argument(_KEYWORD)})", "<|tool_call_start|>[", ", ", "]<|tool_call_end|>"
    ),
}
