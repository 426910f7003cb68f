import gc
import json
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from models import SMOLLM2
from walks import BACKENDS, BYTES

import vocabridge as vb
from vocabridge.vocab.cache import DEFAULT_MAX_BYTES, MEMORY

WIDE = vb.Vocabulary([*BYTES.tokens, *(b"w%d" % number for number in range(30_000))], 256)


@pytest.fixture(autouse=True)
def default_limit():
    yield
    vb.set_cache_size(max_bytes=DEFAULT_MAX_BYTES)


def request(number, vocab=WIDE, backend=None):
    """A schema of its own, used twice. Returns the masks."""
    value = {"type": "string", "pattern": f"^w{number}[0-9]*$"}
    constraint = vb.Constraint(vb.Grammar.json_schema({"properties": {f"k{number}": value}}), vocab, backend)
    masks = []
    for matcher in constraint.matcher(), constraint.matcher():
        for byte in json.dumps({f"k{number}": f"w{number}1"}).encode():
            masks.append(matcher.mask().tobytes())
            vb.apply_mask(np.zeros(vocab.size, np.float32), matcher.mask())
            matcher.accept_token(byte)
    return masks


def test_memory_stays_under_the_limit():
    vb.set_cache_size(max_bytes=20_000_000)
    gc.collect()
    tracemalloc.start()
    try:
        for number in range(150):
            request(number)
            assert MEMORY.size <= 20_000_000
        assert tracemalloc.get_traced_memory()[1] < 22_000_000
    finally:
        tracemalloc.stop()


def test_the_vocabulary_in_use_outlasts_those_that_are_not():
    vb.set_cache_size(max_bytes=15_000_000)
    in_use = vb.load_vocabulary(SMOLLM2)
    for size in range(50_000, 50_020):
        vb.load_vocabulary(WIDE, size=size)
        assert vb.load_vocabulary(SMOLLM2) is in_use
        assert MEMORY.size <= 15_000_000


@pytest.mark.parametrize("backend", BACKENDS)
def test_emptying_the_caches_changes_no_mask(backend):
    expected = [request(number, BYTES, backend) for number in range(12)]

    def with_emptying(number):
        vb.set_cache_size(max_bytes=0)
        return request(number, BYTES, backend)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(with_emptying, range(12))) == expected


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_dropped_vocabulary_is_freed_with_all_that_was_made_for_it(backend):
    vb.set_cache_size()
    vocab = vb.load_vocabulary(BYTES, size=300)
    request(1, vocab, backend)
    vb.Constraint(vb.Grammar.regex("a+"), vocab, backend, leading_space=True).matcher(start_after="x").forced_tokens()
    assert MEMORY.size
    reference = weakref.ref(vocab)
    del vocab
    vb.set_cache_size()
    gc.collect()
    assert (reference(), MEMORY.size) == (None, 0)


@pytest.mark.parametrize("limits", [{"grammars": -1}, {"max_bytes": "1 GB"}])
def test_a_bad_limit_is_refused(limits):
    with pytest.raises(vb.UsageError, match=next(iter(limits))):
        vb.set_cache_size(**limits)
