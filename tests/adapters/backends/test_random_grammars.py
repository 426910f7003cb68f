"""Every mask on random walks through random grammars, against a recogniser that shares no code with the library."""

import random
from functools import cache
from itertools import product

import pytest
from walks import unshared

import vocabridge as vb
from vocabridge.automaton.recursion import can_follow
from vocabridge.backends.kbnf import productions
from vocabridge.readers.source import Source

WORDS = ["".join(word) for length in (1, 2, 3) for word in product("abé", repeat=length)]
EOS = len(WORDS)
VOCAB = vb.Vocabulary([*(word.encode() for word in WORDS), b"</s>"], EOS)
NAMES = ["root", "x", "y"]


def random_node(rng, depth, kinds):
    kind = rng.choice(kinds if depth else kinds[:4])
    if kind == "text":
        return kind, rng.choice(["", *WORDS[:12]])
    if kind in ("set", "substrs"):
        return kind, rng.choice(["ab", "ba", "bb", "aab"] if kind == "substrs" else ["ab", "aé", "b"])
    if kind == "rule":
        return kind, rng.choice(NAMES)
    if kind == "regex":
        return kind, random_node(rng, 2, ["text", "set", "text", "set", "seq", "alt", "repeat", "count"])
    if kind in ("repeat", "count"):
        counts = [(0, 1), (0, None), (1, None)] if kind == "repeat" else [(2, 2), (0, 3), (2, 5), (3, None)]
        return "repeat", random_node(rng, depth - 1, kinds), *rng.choice(counts)
    return kind, *(random_node(rng, depth - 1, kinds) for _ in range(rng.randint(2, 3)))


def write(node, language):
    kind, first, *rest = node
    if kind in ("seq", "alt"):
        separator = "|" if kind == "alt" else "" if language == "regex" else " "
        return f"({separator.join(write(part, language) for part in node[1:])})"
    if kind == "repeat":
        suffix = {(0, 1): "?", (0, None): "*", (1, None): "+"}.get(tuple(rest), f"{{{rest[0]},{rest[1] or ''}}}")
        return f"({write(first, language)}){suffix}"
    if kind == "regex":
        return f'#"{write(first, "regex")}"'
    if kind == "set":
        return f'#"[{first}]"' if language == "kbnf" else f"[{first}]"
    return first if kind == "rule" or language == "regex" else f'{"#substrs" * (kind == "substrs")}"{first}"'


def recognise(rules, text):
    """Where `root` can end, and whether it can go on past the end of the text. A least fixed point."""
    past = len(text) + 1
    known = {(name, start): frozenset() for name in rules for start in range(past + 1)}

    def after(node, starts):
        return frozenset().union(*(ends(node, start) for start in starts))

    @cache
    def ends(node, start):
        kind, first, *rest = node
        if kind == "rule":
            return known[first, start]
        if kind == "regex":
            return ends(first, start)
        if kind == "alt":
            return frozenset().union(*(ends(option, start) for option in node[1:]))
        if kind in ("seq", "repeat"):
            at = frozenset([start])
            for item in node[1:] if kind == "seq" else [first] * rest[0]:
                at = after(item, at)
            for _ in range(0 if kind == "seq" else rest[1] - rest[0] if rest[1] else past):
                at |= after(first, at)
            return at
        pieces = {first[i:j] for i in range(4) for j in range(4)} if kind == "substrs" else first
        found = set()
        for piece in [first] if kind == "text" else pieces:
            if start == past or piece.startswith(text[start:]) or text.startswith(piece, start):
                found.add(min(start + len(piece), past))
        return frozenset(found)

    while (grown := {(name, start): ends(rules[name], start) for name, start in known}) != known:
        known = grown
        ends.cache_clear()
    return known


def check_walks(rng, rules, grammar, backend, ends_early):
    @cache
    def status(text):
        ends = recognise(rules, text)["root", 0]
        return len(text) in ends, len(text) + 1 in ends

    constraint = vb.Constraint(grammar, VOCAB, backend)
    for _ in range(4):
        matcher, text = constraint.matcher(), ""
        while len(text) < 7:
            complete = status(text)[0] and bool(text or not ends_early)
            viable = (i for i, word in enumerate(WORDS) if all(any(status(text + word[:n])) for n in range(1, 4)))
            expected = [] if complete and ends_early else list(viable)
            assert vb.allowed_ids(matcher.mask()).tolist() == expected + [EOS] * complete, (grammar.source, text)
            if not expected:
                break
            matcher.accept_token(token_id := rng.choice(expected))
            text += WORDS[token_id]


def random_rules(rng, kinds):
    """Rules that all match some text, which the recogniser relies on."""
    while True:
        rules = {name: random_node(rng, 2, kinds) for name in NAMES}
        known = recognise(rules, "")
        if all(known[name, 1] for name in NAMES) and 1 in known["root", 0]:
            return rules


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_kbnf_masks(seed, monkeypatch):
    # One seed uses kbnf's own #substrs, and one takes every regex apart, as only large grammars otherwise do.
    monkeypatch.setattr(productions, "_LONG_TEXT", [1000, 0, 1000][seed % 3])
    monkeypatch.setattr(productions, "_MAX_REGEX_ATOMS", [1000, 1000, 3][seed % 3])
    rng = random.Random(seed)
    for _ in range(25):
        rules = random_rules(
            rng, ["text", "rule", rng.choice(["substrs", "set"]), "regex", "seq", "seq", "alt", "repeat"]
        )
        lines = [f"{name} ::= {write(body, 'kbnf')};" for name, body in rules.items()]
        grammar = vb.Grammar.kbnf("\n".join(["start ::= root;", *lines]))
        for backend in "kbnf", unshared("kbnf"), *["automaton"] * can_follow(Source("kbnf", grammar.source).tree):
            check_walks(rng, rules, grammar, backend, ends_early=True)


@pytest.mark.slow
@pytest.mark.parametrize("backend", [None, "kbnf", "llguidance", unshared("kbnf"), unshared("llguidance")])
@pytest.mark.parametrize("seed", range(2))
def test_gbnf_masks(backend, seed):
    rng = random.Random(seed)
    for _ in range(20):
        rules = random_rules(rng, ["text", "rule", "set", "rule", "seq", "seq", "alt", "alt", "repeat", "count"])
        lines = [f"{name} ::= {write(body, 'gbnf')}" for name, body in rules.items()]
        check_walks(rng, rules, vb.Grammar.gbnf("\n".join(lines)), backend, ends_early=False)
