"""Work out a format from renderings of made-up turns.

If one call renders as `<calls>[NAME: ARGUMENTS]</calls>`, and two have `, ` between an `ARGUMENTS` and the next
`NAME`, those are the opening, the call, the closing and what stands between calls.
"""

import re
from dataclasses import replace

from vocabridge.errors import GrammarError
from vocabridge.readers.tool_calls.formats import ARGUMENTS, ATOM, ID, INDEX, NAME, Calls, Format, first_marker
from vocabridge.tools.alignment import after_last, between, common_end, common_start, last_atom
from vocabridge.tools.arguments import ONE_ARGUMENT, derive_arguments
from vocabridge.tools.probes import ANSWER, IDS, NAMES, REASONING_FIELDS, THOUGHT, Call, Prober

_CALLS: list[Call] = [(name, ONE_ARGUMENT) for name in NAMES]
_FIRST_HOLE = re.compile(f"(?=[{NAME}{ID}{ARGUMENTS}])")
_THINKING_ENDS = re.compile(r"</[\w:|]*think[\w:]*>|\[/THINK\]")
_JSON_GAPS = re.compile(rf"""(?<=[{{\[,:])(?=["{{{ARGUMENTS}])|(?<=["}}{ARGUMENTS}])(?=[}}\]])""")
_LONG_ID = "call_0123456789abcdef"


class Derivation:
    def __init__(self, prober: Prober) -> None:
        self._prober = prober
        if not (one_call := prober.turn(_CALLS[:1])):
            raise GrammarError("it writes no tool calls")
        self._tags, self._arguments = derive_arguments(prober, one_call)
        self._one_call = self._with_holes(one_call)
        self._answer = prober.turn(content=ANSWER)
        self._reasoning, self._reasoning_markup = self._derive_reasoning()

    def format(self) -> Format:
        answer = self.own_part(self._answer.partition(ANSWER)[0]), _first_line(self._answer.partition(ANSWER)[2])
        forms = self._derive_calls()
        calls = forms[0]
        with_text = self._with_holes(self._prober.turn(_CALLS[:1], ANSWER))
        before_text, has_text, after_text = _FIRST_HOLE.split(with_text)[0].partition(ANSWER)
        # Even where a template drops the text before a call, a model may write some.
        preambles = [] if answer[0].strip() else [("", "")]
        if has_text:
            end = common_end(_numbered(after_text) if INDEX in calls.opening else after_text, calls.opening)[0]
            preambles.append((self.own_part(before_text).strip(), after_text[:end].strip()))
        starts = [closing or calls.opening for _, closing in preambles]
        if answer[0].strip():
            starts.append(answer[1])
        elif self._reasoning == "optional":
            starts.append(self._reasoning_markup[0])
        found = Format(
            forms,
            self._tags,
            tuple(dict.fromkeys(filter(None, map(first_marker, starts)))),
            self._reasoning,
            self._reasoning_markup,
            answer,
            tuple(dict.fromkeys(preambles)),
            has_text_after_calls=ANSWER in between(with_text, ARGUMENTS, self._answer.partition(ANSWER)[2] or NAME)
            and not answer[0].strip(),
        )
        if ("", "") in preambles and not first_marker(calls.opening):
            raise GrammarError("nothing marks the start of a call")
        is_strict = ID in calls.call and not self._prober.turn(_CALLS[:1], ids=[_LONG_ID])
        return replace(found, id_pattern=f"[A-Za-z0-9]{{{len(IDS[0])}}}") if is_strict else found

    def own_part(self, start: str) -> str:
        """Of the start of a rendered turn, what is neither in the prompt nor an empty reasoning."""
        prompt = self._prober.prompt
        shared, in_prompt = common_start(start, prompt)
        rest, marker = start[shared:], last_atom(prompt[in_prompt:])
        if marker.endswith(">"):  # the two differ before the turn begins, as where the prompt adds instructions
            rest = after_last(rest, marker)
        return after_last(rest, self._reasoning_markup[1])

    def up_to_the_end(self, text: str) -> str:
        tail = re.split(f"[{NAME}{ID}{ARGUMENTS}]", self._one_call)[-1]
        surplus = tail[common_start(tail, "".join(self._split_tail(tail)))[0] :]
        return text.removesuffix(surplus) if surplus.strip() else text

    def _with_holes(self, text: str) -> str:
        for hole, probes in (NAME, NAMES), (ID, IDS):
            text = re.sub("|".join(probes), hole, text)
        text = self._arguments.sub(ARGUMENTS, text)
        return _JSON_GAPS.sub(" ", text) if self._tags is None and '":' in text else text

    def _derive_reasoning(self) -> tuple[str, tuple[str, str]]:
        prompt = self._prober.prompt
        without = self._answer.partition(ANSWER)[0], _FIRST_HOLE.split(self._one_call)[0]
        for field in REASONING_FIELDS:
            answer = self._prober.turn(content=ANSWER, thought_in=field)
            call = self._prober.turn(_CALLS[:1], thought_in=field)
            with_thought = answer.partition(ANSWER)[0], _FIRST_HOLE.split(self._with_holes(call))[0]
            if pairs := [pair for pair in zip(with_thought, without, strict=True) if THOUGHT in pair[0]]:
                break
        else:
            return self._reasoning_from_source()
        start, _, after = pairs[0][0].partition(THOUGHT)
        closing = after[: common_end(after, pairs[0][1][common_start(pairs[0][1], prompt)[0] :])[0]]
        if not closing.strip():  # the template writes an empty reasoning too, so look at what never changes after it
            other = pairs[-1][0].partition(THOUGHT)[2]
            closing = after[: common_start(after, other)[0]] if len(pairs) > 1 else first_marker(after)
        in_turn, in_prompt = common_start(start, prompt)
        opening, left_in_prompt = start[in_turn:], prompt[in_prompt:]
        if first_marker(closing) in left_in_prompt or (opening.strip() and left_in_prompt.strip()):
            return "none", ("", closing)
        return "optional" if opening.strip() else "opened", (opening, closing)

    def _reasoning_from_source(self) -> tuple[str, tuple[str, str]]:
        """Some templates only ever strip reasoning, so its markers show just in their text."""
        prompt = self._prober.prompt.rstrip()
        found = _THINKING_ENDS.search(self._prober.source)
        closing = found[0] if found else "</think>"
        opening = closing.replace("/", "", 1)
        if prompt.endswith(opening):
            return "opened", (opening, closing)
        return "optional" if found and not prompt.endswith(closing) else "none", (opening, closing)

    def _derive_calls(self) -> tuple[Calls, ...]:
        start, tail = _FIRST_HOLE.split(self._one_call)[0], re.split(f"[{NAME}{ID}{ARGUMENTS}]", self._one_call)[-1]
        call = self._one_call[len(start) : len(self._one_call) - len(tail)]
        if NAME not in call or call.count(ARGUMENTS) != 1:
            raise GrammarError("it does not write a call's name and arguments once each")
        single = Calls(self.own_part(start), call, None, *self._split_tail(tail))
        three = self._with_holes(self._prober.turn(_CALLS))
        exact, numbered = three.split(call)[1:], _numbered(three).split(_numbered(call))[1:]
        if len(numbered) != len(_CALLS):
            return (single,)
        if (numbered[0] == numbered[1] and exact[:1] * 2 != exact[:2]) or len(exact) != len(numbered):
            return (replace(single, opening=_numbered(single.opening), call=_numbered(call), between=numbered[0]),)
        several = Calls(single.opening, call, exact[0], *self._split_tail(exact[-1]))
        return tuple(dict.fromkeys([replace(single, between=exact[0]), several]))  # the last call may close differently

    def _split_tail(self, tail: str) -> tuple[str, str]:
        """What closes the calls, and what ends the turn. An answer has the second too, or one marker in its place."""
        after_answer = self._answer.partition(ANSWER)[2]
        last = last_atom(_first_line(after_answer))
        end = common_end(tail, after_answer)[0]
        if last and (first := re.search(re.escape(last), tail)) and first.start() < end and len(last) > 2:
            end = first.start()  # the template goes on after the end of the turn
        elif last and end == len(tail):
            end = len(tail.rstrip()) - len(last_atom(tail))
        return tail[:end].rstrip(), _first_line(tail[end:])


def _numbered(text: str) -> str:
    return ATOM.sub(lambda atom: INDEX if atom[0].isdecimal() else atom[0], text)


def _first_line(ending: str) -> str:
    """Some templates go on after the turn, with instructions for the next."""
    return re.split(r"(?<=[>\]])(?=[A-Z]\w* )", ending)[0]
