"""Guess the rest of a free value from the prompt, which is where an extracted value comes from."""

import re

_WORD = rb"(?:[\w\x80-\xff]|[-@./:'_]+(?=[\w\x80-\xff]))*"
_REST_OF_A_WORD = re.compile(_WORD)
_REST_OF_A_NAME = re.compile(_WORD + rb"(?: [A-Z]" + _WORD + rb")*")
_REST_OF_A_PHRASE = re.compile(rb'(?:[^\n".,;!?]|[.,](?=\w)){0,60}')
_LONG_MATCH = 16  # bytes; a shorter one in the middle of a value is mostly chance
_SEARCHED = 50_000  # bytes, so that a step's cost has a bound


def rest_of_value(value: bytes, prompt: bytes, written: bytes) -> tuple[bytes, bool]:
    """What may follow, and whether the value then ends. After `Ada Lo`, in `by Ada Lovelace in`, that is `velace`."""
    prompt = prompt[-_SEARCHED:]
    lowered, wanted = prompt.lower(), value.lower()
    at = lowered.rfind(wanted)
    while at > 0 and prompt[at - 1 : at].isalnum():
        at = lowered.rfind(wanted, 0, at + len(value) - 1)
    if at >= 0:
        words = value.split()
        is_name = all(word[:1].isupper() for word in words)
        pattern = _REST_OF_A_NAME if is_name else _REST_OF_A_PHRASE if len(words) > 1 else _REST_OF_A_WORD
        return _matched(pattern, prompt, at + len(value)), True
    for source in (written[:-1], prompt) if len(value) >= _LONG_MATCH else ():
        if (at := source.rfind(value[-_LONG_MATCH:], -_SEARCHED)) >= 0:
            return _matched(_REST_OF_A_PHRASE, source, at + _LONG_MATCH), False
    return b"", False


def _matched(pattern: re.Pattern[bytes], text: bytes, at: int) -> bytes:
    found = pattern.match(text, at)
    return found[0] if found else b""
