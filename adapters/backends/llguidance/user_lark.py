"""Lark that a user wrote. It goes to llguidance as it is, apart from its JSON and the names of ordinary tokens."""

import json
import re
from collections.abc import Callable

from vocabridge.backends.llguidance.lark_writer import write_token
from vocabridge.errors import GrammarError
from vocabridge.readers.regex import read_regex
from vocabridge.tree.composed import Token
from vocabridge.tree.limits import spend
from vocabridge.vocab.vocabulary import Vocabulary

_PART = re.compile(
    r"""(?://|\#)[^\n]*  # a comment
    | "(?:[^"\\\n]|\\.)*"  # a string
    | (?P<token><[^<>\s]+>)
    | /(?P<regex>(?:[^/\\]|\\.)+)/
    | (?P<json>%json)\s*
    | (?P<optional>[?*]|\{\s*0?\s*,|\{0|\[)
    | (?P<rule>\n\s*[^\s|])""",
    re.VERBOSE | re.DOTALL,
)


def prepared(source: str, write_schema: Callable[[str], str], vocab: Vocabulary) -> str:
    """The source with rules for each `%json`. llguidance does not bound its work on regexes, so this does."""
    written, copied, at, optionals = [], 0, 0, 0
    while part := _PART.search(source, at):
        at = part.end()
        if part["json"]:
            try:
                end = json.JSONDecoder().raw_decode(source, at)[1]
            except (ValueError, RecursionError) as error:
                raise GrammarError(f"invalid JSON Schema after %json: {error}") from error
            written += [source[copied : part.start()], f"%lark {{\n{write_schema(source[at:end])}\n}}"]
            copied = at = end
        elif part["token"] and (ids := vocab.ids_for(part[0].encode())) and vocab.special_ids.isdisjoint(ids):
            written += [source[copied : part.start()], write_token(Token(ids), vocab)]  # llguidance knows it as text
            copied = at
        elif part["regex"]:
            _count_work(part["regex"])
        elif part["optional"]:
            optionals += 1
            spend(optionals)  # its work on a run of optional parts grows with the square of their number
        elif part["rule"]:
            optionals, at = 0, at - 1
    return "".join([*written, source[copied:]])


def _count_work(regex: str) -> None:
    try:
        read_regex(regex)
    except GrammarError:
        spend(0)  # raises if the cause was the limit; llguidance explains any other in its own terms
