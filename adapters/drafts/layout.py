"""Where a text is in its JSON, and how its writer spaces JSON. It need not be exact, as the grammar checks a draft."""

from typing import NamedTuple

SPACES = b" \t\r\n"
STRUCTURE = b'{}[],:"' + SPACES

_MAX_VALUE = 200  # bytes that are kept of a value


class Style(NamedTuple):
    indent: bytes | None = None  # for one level, or None if members stay on one line
    space: bytes = b" "  # after a colon or a comma


class Layout(NamedTuple):
    """`mark` is the last byte of structure, or 0 after a value. `gap` is the whitespace since then."""

    style: Style
    brackets: bytes = b""
    mark: int = 0
    gap: bytes = b""
    value: bytes = b""

    def after(self, byte: int, is_in_free_text: bool) -> "Layout":
        text = bytes([byte])
        is_in_time = text == b":" and self.value[-1:].isdigit()
        if text in SPACES and not is_in_free_text:
            return self._replace(gap=self.gap + text, value=b"")
        if is_in_free_text or is_in_time or text not in STRUCTURE:
            return Layout(self._shown_style(), self.brackets, 0, b"", self.value[-_MAX_VALUE:] + text)
        brackets = self.brackets + text if text in b"{[" else self.brackets[:-1] if text in b"}]" else self.brackets
        return Layout(self._shown_style(), brackets, byte if text in b"{[,:" else 0)

    def gap_before(self, opens_an_object: bool) -> bytes:
        """The whitespace that is still to come before a key or a value."""
        is_on_new_line = self.mark != ord(":") and (opens_an_object or self.brackets.endswith(b"{"))
        if is_on_new_line and self.style.indent is not None:
            return self._rest_of(b"\n" + self.style.indent * len(self.brackets))
        return self._rest_of(self.style.space if self.mark in b",:" else b"")

    def gap_before_closing(self) -> bytes:
        indent = self.style.indent
        return b"" if indent is None else self._rest_of(b"\n" + indent * (len(self.brackets) - 1))

    def _rest_of(self, gap: bytes) -> bytes:
        return gap[len(self.gap) :] if gap.startswith(self.gap) else b""

    def _shown_style(self) -> Style:
        if self.mark == ord(":"):
            return Style(self.style.indent, self.gap)
        if self.mark == ord("{"):
            _, new_line, spaces = self.gap.rpartition(b"\n")
            return Style(spaces[: len(spaces) // len(self.brackets)] if new_line else None, self.style.space)
        return self.style
