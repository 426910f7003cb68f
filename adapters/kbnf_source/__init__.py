"""Write grammars as KBNF text. Nothing here imports kbnf itself."""

import json

from vocabridge.errors import GrammarError
from vocabridge.grammar import Grammar
from vocabridge.kbnf_source.syntax import quote


def to_kbnf(grammar: Grammar) -> str:
    match grammar.kind:
        case "kbnf":
            return grammar.source
        case "regex":
            return f"start ::= #{quote(grammar.source)};"
        case "choice":
            return f"start ::= {' | '.join(map(quote, json.loads(grammar.source)))};"
    raise GrammarError(f"kbnf cannot run a {grammar.kind} grammar; use backend='llguidance'")
