"""What the readers of regexes, KBNF and GBNF share."""

import re
from typing import NoReturn

from vocabridge.errors import GrammarError
from vocabridge.tree import charsets
from vocabridge.tree.analysis import prune
from vocabridge.tree.limits import MAX_NESTING, MAX_REPEAT, check, spend
from vocabridge.tree.nodes import NOTHING, Node, Rule, alt, repeat

_QUANTIFIER = re.compile(r"[?*+]|\{\s*([0-9]+|(?=,))\s*(,\s*([0-9]*)\s*)?\}")
_COUNTS = {"?": (0, 1), "*": (0, None), "+": (1, None)}


class Reader:
    language: str

    def __init__(self, source: str) -> None:
        self.source = source
        self.at = 0
        self._depth = 0

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        spend(2)
        if match := pattern.match(self.source, self.at):
            self.at = match.end()
        return match

    def skip(self, text: str) -> bool:
        if found := self.source.startswith(text, self.at):
            self.at += len(text)
        return found

    def expect(self, text: str) -> None:
        if not self.skip(text):
            self.fail(f"expected {text!r}")

    def fail(self, cause: str) -> NoReturn:
        line = self.source.count("\n", 0, self.at) + 1
        column = self.at - self.source.rfind("\n", 0, self.at)
        here = repr(self.source[self.at : self.at + 20]) if self.at < len(self.source) else "the end"
        raise GrammarError(f"invalid {self.language} at line {line}, column {column} ({here}): {cause}")

    def sequence(self) -> Node:
        raise NotImplementedError

    def alternatives(self) -> Node:
        options = [self.sequence()]
        while self.skip("|"):
            options.append(self.sequence())
        return alt(options)

    def group(self, closing: str) -> Node:
        self._depth += 1
        check(self._depth, MAX_NESTING, f"the {self.language}'s nesting")
        item = self.alternatives()
        self.expect(closing)
        self._depth -= 1
        return item

    def quantified(self, item: Node) -> Node | None:
        """The item under the quantifier that comes next, if one does."""
        if not (match := self.take(_QUANTIFIER)):
            return None
        if match[0] in _COUNTS:
            return repeat(item, *_COUNTS[match[0]])
        least = self._count(match[1])
        most = self._count(match[3]) if match[3] else None if match[2] else least
        if most is not None and most < least:
            self.fail("the counts of a repetition are in the wrong order")
        return repeat(item, least, most)

    def character(self, code: int) -> str:
        if code > charsets.LAST or 0xD800 <= code <= 0xDFFF:
            self.fail(f"U+{code:04X} is not a character")
        return chr(code)

    def _count(self, digits: str) -> int:
        count = int(digits.lstrip("0")[:20] or 0)
        check(count, MAX_REPEAT, "a repetition count")
        return count


class RuleReader(Reader):
    """For a language of named rules, which may be used before they are defined."""

    def __init__(self, source: str) -> None:
        super().__init__(source)
        self.bodies: dict[str, list[Node]] = {}
        self._rules: dict[str, tuple[Rule, int]] = {}  # with where it is first used

    def rule(self, name: re.Match[str]) -> Rule:
        return self._rules.setdefault(name[0], (Rule(), name.start()))[0]

    def link(self, start: str) -> Node:
        if start not in self.bodies:
            raise GrammarError(f"invalid {self.language}: there is no rule named {start!r}")
        for name, (rule, used_at) in self._rules.items():
            if name not in self.bodies:
                self.at = used_at
                self.fail(f"the rule {name!r} is not defined")
            rule.body = alt(self.bodies[name])
        root = self._rules[start][0] if start in self._rules else Rule(alt(self.bodies[start]))
        if prune(root) is NOTHING:
            raise GrammarError(f"invalid {self.language}: no text matches it, as no way through its rules ends")
        return root
