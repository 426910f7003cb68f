"""Render chat templates in Jinja's sandbox, in the dialect that transformers defines for them."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NoReturn

from vocabridge.vocab.cache import Cache
from vocabridge.vocab.errors import require

require("jinja2", "chat")

from jinja2 import Template, TemplateError, nodes  # noqa: E402
from jinja2.ext import Extension, loopcontrols  # noqa: E402
from jinja2.parser import Parser  # noqa: E402
from jinja2.sandbox import ImmutableSandboxedEnvironment  # noqa: E402

_TEMPLATES = Cache()
_BYTES_PER_CHARACTER = 20


def render(template: str, variables: Mapping[str, Any]) -> str:
    compiled = _TEMPLATES.get(template, lambda: _compile(template), _BYTES_PER_CHARACTER * len(template))
    return compiled.render({"tools": None, "documents": None, **variables})


def _compile(template: str) -> Template:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _GenerationBlock]
    )
    environment.filters["tojson"] = _to_json
    environment.globals.update(raise_exception=_refuse, strftime_now=lambda form: datetime.now().strftime(form))
    return environment.from_string(template)


class _GenerationBlock(Extension):
    """`{% generation %}` marks the assistant's text for training, and changes nothing in it."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter sorts keys and escapes HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)
