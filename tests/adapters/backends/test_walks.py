"""Random walks that compare every mask with the `regex` package's partial matching."""

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st
from walks import BACKENDS

import vocabridge as vb
from vocabridge.conformance.backend import VOCAB, accept, allowed

PAD, EOS_IDS = 0, {1, 2}

patterns = st.recursive(
    st.sampled_from(["a", "b", "é", "[ab]", "[^a]", ".", "ab", "c", r"\w", r"[^\Wb]", "(?i:A)"]),
    lambda inner: st.one_of(
        st.builds("{}{}".format, inner, inner),
        st.builds("(?:{}|{})".format, inner, inner),
        st.builds("(?:{}){}".format, inner, st.sampled_from(["*", "+", "?", "{2}", "{1,3}"])),
    ),
    max_leaves=6,
)
words = st.lists(st.text("abcé\n\0", min_size=1, max_size=4), max_size=12)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_layout_of_a_verbose_regex_is_not_text(backend, newline):
    pattern = newline.join(["(?x)", "\t[0-9]{2}  # day/month", "\t/ [0-9]{2}", "\\\n!  # the end"])
    matcher = vb.Constraint(vb.Grammar.regex(pattern), VOCAB, backend).matcher()
    assert not matcher.can_stop
    assert accept(matcher, *b"24/12\n!").can_stop


@pytest.mark.parametrize("backend", BACKENDS)
@settings(derandomize=True, deadline=None, max_examples=150)
@given(pattern=patterns, words=words, data=st.data())
def test_masks_match_the_oracle(backend, pattern, words, data):
    texts = ["a", "ab", "b", *"abcé", *words]  # the special tokens are spelled like text, and words repeat
    vocab = vb.Vocabulary([text.encode() for text in texts], sorted(EOS_IDS), PAD, len(texts) + 3)
    matcher = vb.Constraint(vb.Grammar.regex(pattern), vocab, backend).matcher()
    path = []
    for _ in range(8):
        text = "".join(texts[i] for i in path)
        expected = {i for i in range(3, len(texts)) if regex.fullmatch(pattern, text + texts[i], partial=True)}
        complete = bool(regex.fullmatch(pattern, text))
        assert (matcher.text, matcher.can_stop) == (text, complete)
        assert allowed(matcher) == expected | (EOS_IDS if complete else set())
        move = data.draw(st.sampled_from([*sorted(expected), "rollback", "fork"]))
        if move == "fork":
            matcher = matcher.fork()
        elif move == "rollback":
            count = data.draw(st.integers(0, len(path)))
            matcher.rollback(count)
            del path[len(path) - count :]
        else:
            matcher.accept_token(move)
            path.append(move)
