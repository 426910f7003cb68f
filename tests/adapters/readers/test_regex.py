import random
import re
from itertools import product

import pytest
from walks import BACKENDS, taker

import vocabridge as vb

TEXTS = ["".join(chars) for length in range(4) for chars in product("aB é\n", repeat=length)]


def random_pattern(rng, depth):
    if not depth or rng.random() < 0.2:
        return rng.choice(["a", "B", "é", " ", ".", r"\w", r"\W", r"\s", "[^a]", "(?i:b)", r"(?a:\w)", r"\n"])
    inner = random_pattern(rng, depth - 1)
    return rng.choice(
        [
            inner + random_pattern(rng, depth - 1),
            inner + random_pattern(rng, depth - 1),
            f"(?:{inner}|{random_pattern(rng, depth - 1)})",
            f"(?:{inner}){rng.choice(['*', '+', '?', '{2}', '{,2}', '*?'])}",
            f"(?{rng.choice('=!')}{inner}){random_pattern(rng, depth - 1)}",
            f"{inner}(?<{rng.choice('=!')}{random_pattern(rng, 0)})",
            inner + rng.choice([r"\b", r"\B", "$", r"\Z", "(?m:^)", "(?m:$)"]) + random_pattern(rng, depth - 1),
            rng.choice([r"\b", "^", r"\A"]) + inner,
        ]
    )


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_regex_means_what_fullmatch_means(backend, seed=0):
    rng = random.Random(seed)
    for _ in range(150 if backend == "automaton" else 30):
        pattern = random_pattern(rng, 3) + "|BBB"
        takes = taker(vb.Grammar.regex(pattern), backend)
        assert list(filter(takes, TEXTS)) == [text for text in TEXTS if re.fullmatch(pattern, text)], pattern


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r'{"n": \d+}', '{"n": 12}', '{"n": }'),
        ("a{,3}b{", "aaab{", "aaaab{"),
        (r"^[^[\]]+$", "ab", "a]"),
        (r"[]a-]+", "]-a", "b"),
        (r"(?x) a [ ] (?#no) \N{DIGIT ONE} \101 \< # end", "a 1A<", "a1A<"),
        ("(?x)a{2} ?b", "aab", "b"),
        ("[a-c]*+[b-d]", "abd", "ab"),
        (r"(?i)straße\u212a", "STRAẞEk", "STRASSEk"),
        (r"\p{Greek}\PL\x{1F600}", "α1😀", "a1😀"),
        (r"[[:alpha:]&&[^a]][\w--\d][a-c~~b-d]", "bxd", "bxb"),
        (r"(?<name>a)(?-u:\w)\z", "ab", "aé"),
        (r"(?R).\b{end}", "a", "\r"),
    ],
)
def test_pythons_habits_and_rusts_additions(backend, pattern, good, bad):
    assert list(map(taker(vb.Grammar.regex(pattern), backend), [good, bad])) == [True, False]


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        (r"(a)\1", "back-reference"),
        ("(?P<a>x)(?P=a)", "back-reference"),
        ("(a)?(?(1)b|c)", "conditional group"),
        ("(?>a|ab)c", "atomic group"),
        ("(?!a)a", "no text matches"),
        (r"\p{Nope}", "Nope"),
    ],
)
def test_what_no_automaton_can_do_is_refused_by_name(pattern, cause):
    with pytest.raises(vb.GrammarError, match=cause):
        taker(vb.Grammar.regex(pattern))
