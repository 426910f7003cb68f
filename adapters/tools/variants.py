"""What some models write in place of the form that their template renders, as their makers document it."""

from dataclasses import replace

from vocabridge.readers.tool_calls.formats import ARGUMENTS, END_MAYBE, MAYBE, NAME, Calls, Format


def with_variants(found: Format, prompt: str) -> Format:
    calls = found.calls[0]
    if "to=functions." in calls.opening and "<|channel|>" in calls.call:
        return _harmony(found, calls)
    if "<|start_header_id|>" in prompt and calls.opening.lstrip().startswith("{"):
        return _llama3(found, calls)
    return found


def _maybe(markup: str) -> str:
    return MAYBE + markup + END_MAYBE


def _harmony(found: Format, calls: Calls) -> Format:
    """The recipient stands before or after the channel, and a preamble is a message on the commentary channel."""
    body = f" {_maybe('<|constrain|> ')}{_maybe('json')}<|message|>{ARGUMENTS}"
    forms = [replace(calls, call=f"{NAME}<|channel|>commentary{body}")]
    forms.append(replace(calls, opening="<|channel|>commentary to=functions.", call=NAME + body))
    preamble = "<|channel|>commentary<|message|>", "<|end|> <|start|>assistant"
    reasoning = found.reasoning_markup[0], preamble[1]
    return replace(found, calls=tuple(forms), preambles=(preamble,), triggers=("<|end|>",), reasoning_markup=reasoning)


def _llama3(found: Format, calls: Calls) -> Format:
    """A call may open with `<|python_tag|>`, state its type, and end with `<|eom_id|>`. Or it is a function tag."""
    typed = '{ "type": "function", "name": "'
    opening = _maybe("<|python_tag|> ") + "{ " + _maybe('"type": "function", ') + '"name": "'
    forms = [replace(calls, opening=opening, ending=ending) for ending in (calls.ending, "<|eom_id|>")]
    forms.append(Calls("<function=", f"{NAME}>{ARGUMENTS}", None, "</function>", calls.ending))
    return replace(found, calls=tuple(forms), triggers=(*found.triggers, typed, "<|python_tag|>", "<function="))
