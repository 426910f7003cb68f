"""What the readers of compositions share: parts that are read once for a vocabulary, and its named tokens."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any

from vocabridge.errors import GrammarError
from vocabridge.tree.composed import FreeText, Token
from vocabridge.tree.limits import limited_work, spend
from vocabridge.tree.nodes import ANY_TEXT, NOTHING, Lexeme, Node, Text, optional, seq
from vocabridge.vocab.cache import Cache
from vocabridge.vocab.vocabulary import Vocabulary

BYTES_PER_STEP = 15

_WITHOUT_VOCABULARY = Cache()


class Parts:
    """With no vocabulary, as when a client parses a server's text, each token stands for its spelling."""

    def __init__(self, vocab: Vocabulary | None) -> None:
        self.vocab = vocab
        self.has_rules = False  # whether some part's author wrote rules, which may be of any shape
        self._cache = vocab.owned(_part_cache) if vocab else _WITHOUT_VOCABULARY

    def once(self, key: Hashable, read: Callable[[], Node]) -> Node:
        """A part's steps count each time, so that no request changes whether a later one is refused."""

        def counted() -> tuple[Node, int]:
            with limited_work() as work:
                return read(), work.spent

        node, steps = self._cache.get(key, counted, lambda found: BYTES_PER_STEP * found[1])
        spend(steps)
        return node

    def token(self, name: Any, is_negated: bool = False) -> Node:
        """By its spelling or its ID."""
        if self.vocab:
            return Token(token_ids(self.vocab, name), is_negated)
        if is_negated:
            return Lexeme(ANY_TEXT)
        if not isinstance(name, str):
            raise GrammarError(f"token {name} cannot be found in a text without its vocabulary; give its spelling")
        return Text(name)

    def markup(self, text: str) -> Node:
        """Text in which the spelling of a special token is that token."""
        return seq(*self._pieces(text.encode())) if self.vocab else seq(text)

    def _pieces(self, text: bytes) -> Iterator[Node | str]:
        assert self.vocab
        specials, lengths = self.vocab.owned(_special_spellings)
        start = at = 0
        while at < len(text):
            spend(1 + len(lengths) // 4)
            spelling = next((text[at : at + length] for length in lengths if text[at : at + length] in specials), b"")
            if spelling:
                yield from (text[start:at].decode(errors="ignore"), Token(specials[spelling]))
                start = at + len(spelling)
            at += len(spelling) or 1
        yield text[start:].decode(errors="ignore")


def token_ids(vocab: Vocabulary, name: Any) -> tuple[int, ...]:
    """A spelling names the special tokens that have it or, if there is none, the ordinary ones."""
    if isinstance(name, str):
        spelling = name.encode(errors="surrogatepass")
        ids = vocab.owned(_special_spellings)[0].get(spelling) or vocab.ids_for(spelling)
    else:
        ids = (name,)
    if found := tuple(i for i in ids if type(i) is int and 0 <= i < vocab.size and vocab.is_used[i]):
        return found
    raise GrammarError(f"the vocabulary has no token {name!r:.80}; text that takes several tokens needs no name")


def free_text(avoided: Node) -> Node:
    """Any text in which nothing matches a regex."""
    return FreeText(Lexeme(ANY_TEXT) if avoided is NOTHING else optional(Lexeme(avoided, "ex")))


def _special_spellings(vocab: Vocabulary) -> tuple[dict[bytes, tuple[int, ...]], list[int]]:
    """The IDs for each, and their lengths from the longest down."""
    found: dict[bytes, tuple[int, ...]] = {}
    for token_id in sorted(vocab.special_ids):
        if token_id < vocab.size and (spelling := vocab.tokens[token_id]):
            found[spelling] = (*found.get(spelling, ()), token_id)
    return found, sorted(set(map(len, found)), reverse=True)


def _part_cache(vocab: Vocabulary) -> Cache:
    return Cache()
