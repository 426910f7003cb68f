"""Strings and bytes."""

import math
import re
from typing import Any

from vocabridge.readers.regex import with_inline_flags

_BASE64_DIGIT = "[A-Za-z0-9_-]"
_BASE64_ENDINGS = ("", f"{_BASE64_DIGIT}[AQgw]==", f"{_BASE64_DIGIT}{{2}}[AEIMQUYcgkosw048]=")
_UNPADDED = r"^(\S([\s\S]*\S)?)?$"


def _base64_of_ascii(last_two: str) -> str:
    """The top bit of each byte is clear, which leaves half of the digits in the first three places of a group."""
    digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789" + last_two
    first, second, third, fourth = (
        f"[{re.escape(''.join(digit for value, digit in enumerate(digits) if not value & bit))}]"
        for bit in (32, 8, 2, 0)
    )
    return f"^({first}{second}({third}({fourth}|=)|==))*$"


BASE64_OF_TEXT = {"base64": _base64_of_ascii("+/"), "base64url": _base64_of_ascii("-_")}


def whole(*options: str) -> dict[str, Any]:
    """The strings that match one of these patterns in full."""
    return {"type": "string", "pattern": f"^(?:{'|'.join(options)})$"}


def strings(printed: dict[str, Any], pattern: Any, engine: str, is_stripped: bool) -> dict[str, Any]:
    found = dict(printed)
    if isinstance(pattern, re.Pattern):
        found["pattern"] = with_inline_flags(pattern)
    elif pattern and engine == "rust-regex":
        found["pattern"] = f"(?u){pattern}"
    if is_stripped and (pattern or found.get("minLength")):  # those apply after stripping
        found["allOf"] = [{"pattern": _UNPADDED}]
    return found


def byte_strings(encoding: str, least: int, most: int | None) -> dict[str, Any]:
    """The bounds count bytes."""
    limit = "" if most is None else most
    if encoding == "hex":
        return whole(f"([0-9a-fA-F]{{2}}){{{least},{limit}}}")
    if encoding == "base64":
        forms = []
        for odd_bytes, ending in enumerate(_BASE64_ENDINGS):
            fewest = max(math.ceil((least - odd_bytes) / 3), 0)
            if most is None or 3 * fewest + odd_bytes <= most:
                groups = "" if most is None else (most - odd_bytes) // 3
                forms.append(f"({_BASE64_DIGIT}{{4}}){{{fewest},{groups}}}{ending}")
        return whole(*forms)
    found: dict[str, Any] = {"type": "string", "minLength": least}
    if most is not None:
        by_width = [r"^[\x00-\x7f]*$", r"^[\x00-\u07ff]*$", r"^[\x00-\uffff]*$", ""]
        found["anyOf"] = [{"pattern": each, "maxLength": most // width} for width, each in enumerate(by_width, 1)]
    return found
