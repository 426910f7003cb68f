"""Small vocabularies, and ways to ask a grammar about texts."""

import vocabridge as vb
from vocabridge.conformance.faults import faulty_backend

BACKENDS = ["automaton", "kbnf", "llguidance"]
BYTES = vb.Vocabulary([*(bytes([byte]) for byte in range(256)), b"</s>"], 256)

_CROSSING = ['":', '",', '"}', '"]', '{"', '":"', '","', '"a"', "1,", "0}", "},", "],", "]]", "[[", '"a":', "1,1", ",1"]
_WORDS = ["true", "null", "false", "ab", " a", "10", ' "', '"a","a"']
_WORDS += ["\\n", '\\"', "\\/", "\\u00", "\\u00e9", '\\u0061"']
_JSON_TOKENS = [*(bytes([byte]) for byte in range(0x20, 0x7F)), b"\n", b"\xc3", b"\xa9", b"\xa8", b'\xa9"', b"a\xc3"]
_JSON_TOKENS += [text.encode() for text in ["é", *_CROSSING, *_WORDS]]
JSON_VOCAB = vb.Vocabulary([*_JSON_TOKENS, b"</s>"], len(_JSON_TOKENS))
"""Tokens that cross from one part of JSON into the next, or split a character or an escape."""

_UNSHARED = {backend: faulty_backend(backend, shares_masks=False) for backend in BACKENDS}


def unshared(backend):
    """The backend, asked at every step."""
    return _UNSHARED[backend]


def taker(grammar, backend=None):
    """Whether a text is a complete match."""
    matcher = vb.Constraint(grammar, BYTES, backend).matcher()
    return lambda text: matcher.validate([*text.encode(), 256]) > len(text.encode())


def after(grammar, text, backend=None):
    matcher = vb.Constraint(grammar, BYTES, backend).matcher()
    for byte in text.encode():
        matcher.accept_token(byte)
    return matcher


def allowed(matcher):
    return vb.allowed_ids(matcher.mask()).tolist()


def random_token(rng, vocab, ids, closing=0.3):
    """It leans towards tokens that close something, and towards those that the tests' schemas hold."""
    closers = [i for i in ids if i in vocab.eos_ids or vocab[i][:1] in b'"]},']
    usual = [i for i in ids if len(vocab[i]) > 1 or vocab[i] in b'ab01.-[{" \xc3']
    return rng.choice((rng.random() < closing and closers) or (rng.random() < 0.8 and usual) or ids)


def finish(rng, matcher, limit=5000):
    """Walk at random under the mask until the text ends."""
    for step in range(limit):
        closing = 0.3 if step % 400 < 200 else 0.9
        matcher.accept_token(random_token(rng, matcher.vocab, allowed(matcher), closing))
        if matcher.is_finished:
            return matcher
    raise AssertionError(f"the walk did not end: {matcher.text[-300:]}")


def random_text(matcher, rng):
    """A complete text over `BYTES`. Each walk has its own taste for length, and for extreme digits."""
    closing, favourites = rng.choice([0.02, 0.1, 0.4]), set(rng.choice([b"", b"0", b"9", b"-.:/"]))
    while not matcher.is_finished:
        ids = allowed(matcher)
        closers = [i for i in ids if i in (*b'"]}\\', 256)]
        preferred = [
            (min(closing + matcher.position / 1000, 0.6), closers),
            (0.5, [i for i in ids if i in favourites]),
            (0.9, [i for i in ids if i < 128]),
        ]
        pool = next((pool for chance, pool in preferred if pool and rng.random() < chance), ids)
        matcher.accept_token(rng.choice(pool))
    return matcher.text
