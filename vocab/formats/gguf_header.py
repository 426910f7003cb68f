"""Read the metadata at the start of a GGUF file, and stop before its weights.

The gguf package's reader makes two NumPy arrays for every string, which takes many seconds on a large vocabulary.
"""

import struct
from collections.abc import Container
from typing import Any, BinaryIO

import numpy as np

from ..errors import VocabularyError

MAGIC = b"GGUF"

_SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_MAX_BYTES = 1 << 28  # of one value; a damaged length must not pull the weights into memory


def read_metadata(file: BinaryIO, arrays: Container[str]) -> dict[str, Any]:
    """Every single value, and the arrays with the given keys. Strings in arrays stay bytes."""
    if file.read(4) != MAGIC:
        raise VocabularyError("this is not a GGUF file")
    try:
        return _Reader(file).metadata(arrays)
    except struct.error:
        raise VocabularyError("the GGUF file is truncated: it ends inside its metadata") from None


class _Reader:
    def __init__(self, file: BinaryIO) -> None:
        self._read = file.read
        [raw] = struct.unpack("4s", file.read(4))
        self._order = ">" if raw[:2] == b"\0\0" else "<"
        [version] = struct.unpack(self._order + "I", raw)
        if version not in (2, 3):
            raise VocabularyError(f"GGUF version {version} is not supported; convert the model again")

    def metadata(self, arrays: Container[str]) -> dict[str, Any]:
        _tensors, count = self._scalar("Q"), self._scalar("Q")
        metadata = {}
        for _ in range(count):
            key, kind = self._value(_STRING), self._scalar("I")
            if not key:
                raise VocabularyError("the GGUF file is damaged: a metadata key is empty")
            value = self._value(kind)
            if kind != _ARRAY or key in arrays:
                metadata[key] = value
        return metadata

    def _value(self, kind: int) -> Any:
        if kind == _STRING:
            return self._bytes(self._scalar("Q")).decode(errors="replace")
        if kind != _ARRAY:
            return self._scalar(_format(kind))
        kind, count = self._scalar("I"), self._scalar("Q")
        if kind == _STRING:
            return self._strings(count)
        dtype = np.dtype(self._order + _format(kind))
        return np.frombuffer(self._bytes(count * dtype.itemsize), dtype)

    def _strings(self, count: int) -> list[bytes]:
        """The hot loop: a short read shows up as an error at the next length, or in the last string."""
        _check_length(count * 8)
        read, unpack = self._read, struct.Struct(self._order + "Q").unpack
        strings = []
        for _ in range(count - 1):
            [length] = unpack(read(8))
            strings.append(read(length) if length < 4096 else self._bytes(length))
        if count:
            strings.append(self._bytes(self._scalar("Q")))
        return strings

    def _scalar(self, code: str) -> Any:
        return struct.unpack(self._order + code, self._read(struct.calcsize(self._order + code)))[0]

    def _bytes(self, length: int) -> bytes:
        _check_length(length)
        data = self._read(length)
        if len(data) < length:
            raise struct.error
        return data


def _format(kind: int) -> str:
    if kind not in _SCALARS:
        raise VocabularyError(f"the GGUF file is damaged: its metadata has a value of unknown type {kind}")
    return _SCALARS[kind]


def _check_length(length: int) -> None:
    if length > _MAX_BYTES:
        raise VocabularyError(f"the GGUF file is damaged: its metadata claims a value of {length} bytes")
