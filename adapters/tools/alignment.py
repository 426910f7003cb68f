"""Compare renderings marker by marker and word by word, passing over whitespace."""

import re

from vocabridge.readers.tool_calls.formats import ATOM


def common_start(first: str, second: str) -> tuple[int, int]:
    """Where in each text their common start ends."""
    ends = 0, 0
    for one, other in zip(ATOM.finditer(first), ATOM.finditer(second), strict=False):
        if one[0] != other[0]:
            break
        ends = one.end(), other.end()
    return ends


def common_end(first: str, second: str) -> tuple[int, int]:
    """Where in each text their common end starts."""
    starts = len(first), len(second)
    for one, other in zip([*ATOM.finditer(first)][::-1], [*ATOM.finditer(second)][::-1], strict=False):
        if one[0] != other[0]:
            break
        starts = one.start(), other.start()
    return starts


def after_last(text: str, part: str) -> str:
    """What follows the last occurrence of a part, or the whole text if there is none."""
    found = list(re.finditer(r"\s*".join(map(re.escape, ATOM.findall(part))), text)) if part.strip() else []
    return text[found[-1].end() :] if found else text


def last_atom(text: str) -> str:
    return "".join(ATOM.findall(text)[-1:])


def between(text: str, first: str, second: str) -> str:
    return text.partition(first)[2].partition(second)[0]
