"""The promises, checked for one backend. It must run regex and choice grammars."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import vocabridge as vb
from vocabridge.conformance.faults import faulty_backend

PAD, EOS, OTHER_EOS, CONTROL, UNUSED = range(256, 261)
_SPECIAL = [b"[PAD]", b"</s>", b"<|end|>", b"<end>", b""]
_WORDS = [b"x", b"bx", b"ab", b"abc", b"end", b"19", b"\xf0\x9f", b"\x98\x80", b" a", b">a", b">b", b"name"]

VOCAB = vb.Vocabulary(
    [bytes([byte]) for byte in range(256)] + _SPECIAL + _WORDS,
    eos_ids=[EOS, OTHER_EOS],
    special_ids=[PAD, CONTROL],
    size=300,
    fallback_ids=range(256),
)
"""IDs below 256 are single bytes. Then come special tokens, longer ones, a duplicate and padding."""


def token(text: bytes) -> int:
    return VOCAB.ids_for(text)[-1]


def allowed(matcher: vb.Matcher) -> set[int]:
    """The allowed IDs, having checked that the mask, `validate` and `accept_token` agree on every one."""
    ids = set(vb.allowed_ids(matcher.mask()).tolist())
    for token_id in range(-1, matcher.vocab.size + 1):
        assert matcher.validate([token_id]) == (token_id in ids)
        if token_id in ids:
            matcher.accept_token(token_id)
            matcher.rollback(1)
        else:
            with pytest.raises(vb.TokenRejected):
                matcher.accept_token(token_id)
    return ids


def accept(matcher: vb.Matcher, *token_ids: int) -> vb.Matcher:
    for token_id in token_ids:
        matcher.accept_token(token_id)
    return matcher


class BackendConformance:
    """Every test runs twice, since masks that sequences share would hide a fault in the backend."""

    backend: str

    @pytest.fixture(autouse=True, params=["sharing masks", "asked every time"])
    def _sharing(self, request: pytest.FixtureRequest) -> None:
        if request.param == "asked every time":
            self.backend = faulty_backend(self.backend, shares_masks=False)

    def constraint(self, pattern: str, vocab: vb.Vocabulary = VOCAB, leading_space: bool = False) -> vb.Constraint:
        return vb.Constraint(vb.Grammar.regex(pattern), vocab, self.backend, leading_space)

    def test_characters_can_span_tokens(self) -> None:
        matcher = self.constraint("😀猫").matcher()
        assert allowed(matcher) == {0xF0, token(b"\xf0\x9f")}
        assert allowed(accept(matcher, token(b"\xf0\x9f"))) == {0x98, token(b"\x98\x80")}
        assert accept(matcher, token(b"\x98\x80"), 0xE7, 0x8C, 0xAB, EOS).result() == "😀猫"

    @pytest.mark.parametrize("pattern", ["x", "xyz", "[w-z]+"])
    def test_duplicates_are_equals(self, pattern: str) -> None:
        assert allowed(self.constraint(pattern).matcher()) >= {ord("x"), token(b"x")}

    def test_only_text_fits_a_wildcard(self) -> None:
        ids = allowed(self.constraint("(?s).+").matcher())
        assert ids >= {0, 1, ord("["), token(b"abc")}
        assert not ids & {PAD, EOS, OTHER_EOS, CONTROL, UNUSED, 0xFF, *range(len(VOCAB), VOCAB.size)}

    def test_text_that_spells_a_special_token_is_text(self) -> None:
        matcher = self.constraint("<end>").matcher()
        assert allowed(matcher) == {ord("<")}
        assert accept(matcher, ord("<"), token(b"end"), ord(">")).can_stop

    @pytest.mark.parametrize("eos", [EOS, OTHER_EOS])
    def test_every_eos_works_exactly_when_complete(self, eos: int) -> None:
        matcher = self.constraint("a").matcher()
        assert allowed(matcher) == {ord("a")}
        assert allowed(accept(matcher, ord("a"))) == {EOS, OTHER_EOS}
        assert not matcher.is_finished
        assert accept(matcher, eos).is_finished
        assert allowed(matcher) == {EOS, OTHER_EOS}
        assert matcher.text == "a"

    def test_a_complete_match_can_go_on(self) -> None:
        matcher = accept(self.constraint("[0-9]+").matcher(), token(b"19"))
        assert allowed(matcher) == {EOS, OTHER_EOS, token(b"19"), *b"0123456789"}
        assert accept(matcher, *b"45", EOS).result() == "1945"

    def test_passing_a_match_inside_a_token_is_not_complete(self) -> None:
        matcher = accept(self.constraint("a|abc").matcher(), token(b"ab"))
        assert allowed(matcher) == {ord("c")}

    @pytest.mark.parametrize("pattern", ["", "a*"])
    @pytest.mark.parametrize("leading_space", [False, True])
    def test_empty_text_can_be_complete(self, pattern: str, leading_space: bool) -> None:
        matcher = self.constraint(pattern, leading_space=leading_space).matcher()
        assert EOS in allowed(matcher)
        assert accept(matcher, EOS).result() == ""

    @pytest.mark.parametrize("option", ["a.b", "C++", 'it\'s "x" \\ /', "\n\x00\x7f", "😀\u2028", "", "%x | y"])
    def test_choices_stay_text(self, option: str) -> None:
        matcher = vb.Constraint(vb.Grammar.choice([option, "z"]), VOCAB, self.backend).matcher()
        assert matcher.validate(b"aXb") < 3
        assert accept(matcher, *option.encode(), EOS).result() == option

    @pytest.mark.parametrize("text", ["a/ | /b", '"; x', "a\nb\r\t", "// \x7f\x00", "é"])
    def test_a_regex_cannot_break_out_of_the_backends_syntax(self, text: str) -> None:
        matcher = self.constraint("^" + text.replace("|", r"\|") + "$").matcher()
        assert accept(matcher, *text.encode(), EOS).result() == text

    def test_stop_ids_belong_to_one_matcher(self) -> None:
        constraint = self.constraint("[a\n]{2}")
        matcher = constraint.matcher(stop_ids=[10, CONTROL])
        assert allowed(matcher) == {ord("a")}
        assert allowed(accept(matcher, *b"aa")) == {EOS, OTHER_EOS, 10, CONTROL}
        assert accept(matcher, 10).is_finished
        assert matcher.text == "aa"
        assert allowed(constraint.matcher()) == {ord("a"), 10}

    @pytest.mark.parametrize("bad", [token(b"bx"), PAD, UNUSED, EOS, -1, 299, 300, 1 << 70])
    def test_a_rejection_changes_nothing(self, bad: int) -> None:
        matcher = accept(self.constraint("ab").matcher(), ord("a"))
        with pytest.raises(vb.TokenRejected) as rejected:
            matcher.accept_token(bad)
        assert (rejected.value.token_id, rejected.value.position) == (bad, 1)
        assert accept(matcher, ord("b"), EOS).result() == "ab"

    def test_validate_counts_a_prefix(self) -> None:
        matcher = self.constraint("abc").matcher()
        assert matcher.validate([*b"abx", ord("c")]) == 2
        assert matcher.validate([*b"abc", EOS, OTHER_EOS, ord("a")]) == 5
        assert (matcher.position, matcher.text, matcher.is_finished) == (0, "", False)

    def test_a_dead_end_is_an_error(self) -> None:
        matcher = accept(self.constraint("ab|c", vb.Vocabulary([b"a", b"c", b"</s>"], 2)).matcher(), 0)
        with pytest.raises(vb.BackendError, match="dead end"):
            matcher.mask()
        matcher.rollback(1)
        assert accept(matcher, 1, 2).result() == "c"

    def test_an_incomplete_text_has_no_result(self) -> None:
        with pytest.raises(vb.GenerationError, match="incomplete"):
            accept(self.constraint("ab").matcher(), ord("a")).result()

    @pytest.mark.parametrize("pattern", ["(", "a)|(b", r"(a)\1", "a\\", "\ud800"])
    def test_a_bad_regex_is_an_error(self, pattern: str) -> None:
        with pytest.raises(vb.GrammarError):
            self.constraint(pattern)

    def test_forks_rollbacks_and_resets_are_independent(self) -> None:
        matcher = accept(self.constraint("q(ab|cd)").matcher(), ord("q"))
        before = allowed(matcher)
        fork = accept(matcher.fork(), *b"cd", EOS, EOS)
        assert allowed(matcher) == before
        fork.rollback(3)
        assert (fork.is_finished, fork.text, allowed(fork)) == (False, "qc", {ord("d")})
        fork.reset()
        assert allowed(fork) == {ord("q")}
        assert accept(matcher, *b"ab").result() == "qab"

    def test_a_fork_and_its_origin_go_different_ways(self) -> None:
        matcher = accept(self.constraint("q(a[bc]+1|d[ef]+2)").matcher(), ord("q"))
        fork = accept(matcher.fork(), *b"de")
        assert allowed(accept(matcher, *b"ab")) == set(b"bc1")
        assert allowed(fork) == set(b"ef2")

    def test_rollback_deep_into_a_long_text(self) -> None:
        matcher = self.constraint("(ac|bd)*").matcher()
        for step in range(700):
            accept(matcher, *b"bd").rollback(2)
            assert vb.allowed_ids(accept(matcher, ord("a")).mask()).tolist() == [ord("c")], step
            accept(matcher, ord("c"))
        matcher.rollback(1397)
        assert (matcher.text, allowed(matcher)) == ("aca", {ord("c")})

    def test_a_mask_is_the_callers_own(self) -> None:
        matcher = self.constraint("a").matcher()
        mask = matcher.mask()
        assert (mask.dtype, mask.shape) == (np.dtype(np.int32), (10,))
        mask[:] = -1
        assert allowed(matcher) == {ord("a")}

    def test_narrow_logits_drop_the_tokens_past_them(self) -> None:
        vocab = vb.load_vocabulary(VOCAB, size=token(b"ab"))
        assert allowed(self.constraint("ab", vocab).matcher()) == {ord("a")}

    def test_a_constraint_can_be_pickled(self) -> None:
        constraint = self.constraint("a")
        copy = pickle.loads(pickle.dumps(constraint))
        assert copy == constraint
        assert allowed(accept(copy.matcher(), ord("a"))) == {EOS, OTHER_EOS}

    def test_threads_see_the_same_masks(self) -> None:
        def masks(constraint: vb.Constraint, number: int) -> list[bytes]:
            matcher = constraint.matcher()
            return [accept(matcher, byte).mask().tobytes() for byte in b"%d-ab" % number]

        serial, shared = self.constraint("[0-9]{1,3}-ab"), self.constraint("([0-9]{1,3})-ab")
        with ThreadPoolExecutor(4) as pool:
            threaded = list(pool.map(masks, [shared] * 300, range(300)))
        assert threaded == [masks(serial, number) for number in range(300)]

    def test_start_after_a_token(self) -> None:
        matcher = self.constraint("a*").matcher(start_after=CONTROL)
        free = set(range(len(VOCAB))) - {EOS, OTHER_EOS, UNUSED}
        assert allowed(accept(matcher, *b"<end>")) == free
        assert accept(matcher, CONTROL, ord("a")).text == "a"
        matcher.rollback(2)
        assert (allowed(matcher), matcher.can_stop) == (free, False)

    def test_start_after_text_that_spans_tokens(self) -> None:
        matcher = accept(self.constraint("ac").matcher(start_after="<end>"), *b"hm<<e<", token(b"end"))
        assert token(b">a") in allowed(matcher)
        assert token(b">b") not in allowed(matcher)
        assert allowed(accept(matcher, token(b">a"))) == {ord("c")}
        assert accept(matcher, ord("c"), EOS).result() == "ac"
        matcher.rollback(4)
        assert allowed(accept(matcher, token(b">b"), CONTROL)) == {*b"a \t\r\n", token(b" a")}

    @pytest.mark.parametrize("marker", [CONTROL, "<end>"])
    def test_a_prompt_can_close_the_thinking(self, marker: int | str) -> None:
        constraint = self.constraint("c")
        assert allowed(constraint.matcher(start_after=marker, prompt=[*b"hm", CONTROL, *b"\n\n"])) == {*b"c \t\r\n"}
        assert ord("z") in allowed(constraint.matcher(start_after=marker, prompt=[CONTROL, *b"next turn"]))

    def test_a_leading_space_is_optional_and_not_text(self) -> None:
        matcher = self.constraint("ac", leading_space=True).matcher()
        assert allowed(matcher) == {ord("a"), ord(" "), token(b" a")}
        assert allowed(accept(matcher.fork(), ord(" "))) == {ord("a")}
        assert accept(matcher, token(b" a"), ord("c"), EOS).result() == "ac"

    @pytest.mark.parametrize(
        ("pattern", "forced"),
        [
            ("name=x[0-9]", [b"name", b"=", b"x"]),
            ("é|è", []),
            ("=(é|è)", [b"="]),
            ("=ab[cd]", [b"="]),  # the model could write "abc" whole
            ("=(abc|abd)", [b"="]),
            ("=(xy)?", [b"="]),
            ("😀", [b"\xf0\x9f", b"\x98\x80"]),
        ],
    )
    def test_forced_tokens(self, pattern: str, forced: list[bytes]) -> None:
        matcher = self.constraint(pattern).matcher()
        assert matcher.forced_tokens() == list(map(token, forced))
        assert matcher.position == 0
