import numpy as np
import pytest
import torch

import vocabridge as vb
from vocabridge.decoding.device_masks import empty_rows, mask_on_device
from vocabridge.decoding.logits import mask_rows
from vocabridge.masks import Bitmaps, Mask, pack

DTYPES = [torch.float32, torch.float16, torch.bfloat16, torch.float64]


def as_array(packed):
    return np.frombuffer(packed, np.int32).copy()


def as_mask(packed, more=()):
    return Mask(Bitmaps().of(packed), more)


def random_case(density, width, mask_width, rows=3):
    random = np.random.default_rng(0)
    allowed = random.random((rows, mask_width)) < density
    logits = torch.from_numpy(random.standard_normal((rows, width)))
    logits[:, 5::97], logits[:, 6::89] = torch.nan, torch.inf
    keep = np.zeros((rows, width), bool)
    keep[:, :mask_width] = allowed[:, :width]
    return logits, [pack(row) for row in allowed], logits.masked_fill(~torch.from_numpy(keep), -torch.inf)


def assert_same(actual, expected):
    actual = torch.as_tensor(actual)
    torch.testing.assert_close(actual, expected.to(actual.dtype), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("density", [0, 0.01, 0.5, 0.99, 1])
@pytest.mark.parametrize(("width", "mask_width"), [(8192, 8192), (9003, 9003), (1070, 1003), (1001, 1070)])
def test_every_route_gives_the_reference(dtype, density, width, mask_width):
    logits, masks, expected = random_case(density, width, mask_width)
    words = np.stack([as_array(mask) for mask in masks])
    tensor, transposed, on_device = (logits.to(dtype, copy=True) for _ in range(3))
    transposed = transposed.T.contiguous().T
    vb.apply_mask(tensor, words)
    vb.apply_mask(transposed, torch.from_numpy(words))
    mask_on_device(on_device, list(map(as_mask, masks)))
    for result in (tensor, transposed, on_device):
        assert_same(result, expected)
    if dtype is not torch.bfloat16:
        records = np.ones((3, width, 3), tensor.numpy().dtype)
        records[..., 1] = logits.to(dtype).numpy()
        vb.apply_mask(records[..., 1], list(words))
        assert_same(records[..., 1], expected)
        assert (records[..., ::2] == 1).all()


@pytest.mark.parametrize("shape", [(96,), (1, 96), (4, 96), (2, 3, 96)])
def test_one_mask_covers_every_row_and_the_padding(shape):
    logits = torch.zeros(shape, requires_grad=True) + 1
    vb.apply_mask(logits, as_array(pack(np.ones(40, bool))))
    assert logits[..., :40].eq(1).all()
    assert logits[..., 40:].isneginf().all()


def test_an_edited_mask_is_not_mistaken_for_the_old_one():
    mask = np.array([1], np.int32)
    vb.apply_mask(np.zeros(32), mask)
    mask[0] = 2
    vb.apply_mask(logits := np.zeros(32), mask)
    assert np.isfinite(logits).nonzero()[0].tolist() == [1]


@pytest.mark.parametrize("dtype", DTYPES)
def test_rows_left_with_nothing_are_found(dtype):
    logits = torch.tensor([[0, -torch.inf, 0], [-torch.inf, -torch.inf, 0], [0, 0, 0]], dtype=dtype)
    masks = [as_mask(b"\x03\0\0\0"), as_mask(b"\x01\0\0\0", more=(1, 30)), None]
    mask_on_device(on_device := logits.clone(), masks)
    assert mask_rows(logits, masks, find_empty=True) == empty_rows(on_device) == [1]
    assert logits[2].tolist() == on_device[2].tolist() == [0, 0, 0]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("density", [0, 0.01, 0.5, 0.99])
def test_tokens_beside_a_bitmap_keep_their_logits(dtype, density):
    logits, [packed], expected = random_case(density, 8192, 8192, rows=1)
    more = (5, 6, 100, 8191)
    expected[:, more] = logits[:, more]
    tensor, on_device = (logits.to(dtype, copy=True) for _ in range(2))
    assert mask_rows(tensor, [as_mask(packed, more)], find_empty=True) == []
    mask_on_device(on_device, [as_mask(packed, more)])
    assert_same(tensor, expected)
    assert_same(on_device, expected)


def test_tensors_on_another_device_stay_there():
    logits = torch.zeros((2, 40), device="meta")
    vb.apply_mask(logits, np.array([1, 0], np.int32))
    assert logits._version == 1


@pytest.mark.parametrize(
    ("logits", "mask"),
    [
        (np.zeros(32), np.ones(32, bool)),
        (np.zeros(32), np.ones(1, np.int64)),
        (np.zeros((3, 32)), np.ones((2, 1), np.int32)),
        (np.zeros(32, int), np.ones(1, np.int32)),
        (torch.zeros(32, dtype=torch.int32), np.ones(1, np.int32)),
        (np.zeros((1, 0)), np.ones(1, np.int32)),
        ([0.0] * 32, np.ones(1, np.int32)),
        (np.broadcast_to(0.0, 32), np.ones(1, np.int32)),
    ],
)
def test_bad_arguments_are_refused(logits, mask):
    with pytest.raises(vb.UsageError):
        vb.apply_mask(logits, mask)
