"""The `vocabridge` command. It exits with 0 for a good answer, 1 for a bad one, and 2 if it cannot give one."""

import argparse
import io
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from vocabridge import __version__
from vocabridge.cli import inspect, trace
from vocabridge.cli.display import printable
from vocabridge.constraint import Constraint
from vocabridge.errors import Error
from vocabridge.grammar import Grammar
from vocabridge.loaders import load_table, load_vocabulary
from vocabridge.vocab.model_files import read_text

_GRAMMAR_FILES = {"json_schema": "a JSON Schema", "kbnf": "a KBNF", "lark": "a Lark", "gbnf": "a GBNF"}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the terminal's encoding may lack a token's script
    try:
        status, output = _run(arguments)
    except Error as error:
        if not arguments.json:
            print("vocabridge:", "\n  ".join(map(printable, str(error).split("\n"))), file=sys.stderr)
            return 2
        status, output = 2, json.dumps({"error": str(error)})
    try:
        print(output, flush=True)
    except BrokenPipeError:  # the reader has seen enough, as `head` does; Python would complain again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return status


def _run(arguments: argparse.Namespace) -> tuple[int, str]:
    grammar = _grammar(arguments) if arguments.command == "trace" else None  # before a slow download
    table, vocab = load_table(arguments.source), load_vocabulary(arguments.source, arguments.eos, arguments.size)
    if grammar is None:
        report = inspect.inspect(table, vocab)
        good, describe = report["safe"], inspect.describe
    else:
        text = os.fsencode(arguments.text) if arguments.text_file is None else read_text(arguments.text_file).encode()
        report = trace.trace(Constraint(grammar, vocab, arguments.backend, leading_space=False), table, text)
        good, describe = report["outcome"] == "complete", trace.describe
    output = json.dumps(report, indent=2) if arguments.json else "\n".join(map(printable, describe(report)))
    return 0 if good else 1, output


def _grammar(arguments: argparse.Namespace) -> Grammar:
    for kind in _GRAMMAR_FILES:
        if path := getattr(arguments, kind):
            grammar: Grammar = getattr(Grammar, kind)(read_text(path))
            return grammar
    return Grammar.choice(arguments.choice) if arguments.choice else Grammar.regex(arguments.regex)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message))


def _parser() -> argparse.ArgumentParser:
    shared = _Parser(add_help=False)
    shared.add_argument("source", metavar="SOURCE", help="a tokenizer file, a model folder or a model name")
    shared.add_argument(
        "--eos", type=int, action="append", metavar="ID", help="use this EOS instead of the model's; may be repeated"
    )
    shared.add_argument("--size", type=int, metavar="N", help="the width of the logits, instead of the model's")
    shared.add_argument("--json", action="store_true", help="print the whole report as JSON")

    parser = _Parser(prog="vocabridge", description="See a model's tokens as constrained decoding sees them.")
    parser.add_argument("--version", action="version", version=f"vocabridge {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("inspect", parents=[shared], help="report on a vocabulary, and fail if it is unsafe to use")
    tracing = commands.add_parser("trace", parents=[shared], help="follow a text through a grammar, token by token")

    grammar = tracing.add_argument_group("grammar").add_mutually_exclusive_group(required=True)
    grammar.add_argument("--regex", metavar="PATTERN", help="a regular expression")
    grammar.add_argument("--choice", action="append", metavar="TEXT", help="one of the options; may be repeated")
    for kind, name in _GRAMMAR_FILES.items():
        grammar.add_argument("--" + kind.replace("_", "-"), type=Path, metavar="FILE", help=f"{name} file")
    text = tracing.add_argument_group("text").add_mutually_exclusive_group(required=True)
    text.add_argument("--text", help="the text to follow")
    text.add_argument("--text-file", type=Path, metavar="FILE", help="a UTF-8 file that holds it")
    tracing.add_argument("--backend", help="automaton, kbnf or llguidance; by default it depends on the grammar")
    return parser
