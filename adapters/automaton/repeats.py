"""Find the tokens that would repeat an item of a unique array. Masks are first made as if items could repeat."""

from bisect import bisect_left
from collections.abc import Hashable

from vocabridge.automaton.taken import SPACES, STOP, TAKEN, Trie
from vocabridge.automaton.token_sets import Ids, TokenIndex, TokenSet
from vocabridge.automaton.unique import InUniqueArray, Item
from vocabridge.tree.json_nodes import String

_ENTRY_BYTES = 250


class Repeats:
    def __init__(self, tokens: tuple[bytes, ...], index: TokenIndex) -> None:
        self._tokens, self._index = tokens, index
        self._cache = cache = index.cache
        self._taken: dict[Hashable, Ids] = cache.table()
        self._prefixes: dict[Hashable, dict[int, list[bytes]]] = cache.table()
        self._past_commas: dict[TokenSet, list[tuple[bytes, int]]] = cache.table()

    def of_earlier_items(self, node: Trie, tokens: TokenSet, prefix: bytes = b"") -> Ids:
        """The tokens that begin with `prefix`, and lead from this node to a taken one.

        A new item changes only its own path in the trie, so what is remembered for the others still holds.
        """
        if node is TAKEN:
            return tokens.listing.ids_beginning(prefix)
        found = self._taken.get((node, tokens, prefix))
        if found is None:
            ids: list[int] = []
            following = self._following(tokens, prefix, skips_spaces=not node.is_in_string)
            for byte in following.keys() & node.children.keys():
                for longer in following[byte]:
                    ids += self.of_earlier_items(node.children[byte], tokens, longer)
            for byte in SPACES + b",]" if STOP in node.children else ():
                ids += tokens.listing.ids_beginning(prefix + bytes([byte]))
            found = self._taken[node, tokens, prefix] = tuple(ids)
            self._cache.charge(_ENTRY_BYTES + 8 * len(ids))
        return found

    def _following(self, tokens: TokenSet, prefix: bytes, skips_spaces: bool) -> dict[int, list[bytes]]:
        """For each byte that a token has after the prefix, the ways in which tokens get up to and past it."""
        found = self._prefixes.get((tokens, prefix, skips_spaces))
        if found is None:
            found, starts = {}, [prefix]
            for start in starts:
                for longer in tokens.listing.one_byte_longer(start):
                    if skips_spaces and longer[-1] in SPACES:
                        starts.append(longer)
                    else:
                        found.setdefault(longer[-1], []).append(longer)
            self._prefixes[tokens, prefix, skips_spaces] = found
            self._cache.charge(_ENTRY_BYTES * (1 + sum(map(len, found.values()))))
        return found

    def of_this_item(self, item: Item, array: InUniqueArray, tokens: TokenSet, tails: TokenSet) -> list[int]:
        """The tokens that end an item, with these tails, and may go on to repeat it."""
        listed = self._after_commas(tails)
        if item.roomy is None or tokens is not self._index.all:
            harmless = 0
            if array.count + self._index.lexemes.reach < array.array.variety:
                harmless = 2 if isinstance(array.array.rest, String) else 1  # the comma, and perhaps a quote
            return [token_id for text, token_id in listed if len(text) >= harmless]
        first = bisect_left(listed, (item.roomy + b"\0",))
        alike = listed[first : bisect_left(listed, (item.roomy + b"\xff",), first)]
        if item.roomy != item.written.lstrip():
            return [token_id for _, token_id in alike]
        return [i for text, i in alike if _may_be_alike(text[len(item.roomy)], self._tokens[i][0])]

    def _after_commas(self, tails: TokenSet) -> list[tuple[bytes, int]]:
        listed = self._past_commas.get(tails)
        if listed is None:
            listed = self._past_commas[tails] = sorted(
                (text[at + 1 :].lstrip(), token_id)
                for text, ids in tails.listing.ids_by_text.items()
                for at, byte in enumerate(text)
                if byte == ord(",")
                for token_id in ids
            )
            self._cache.charge(_ENTRY_BYTES * len(listed))
        return listed


def _may_be_alike(first: int, second: int) -> bool:
    return first == second or any(byte in b"\\." + SPACES or byte >= 0x80 for byte in (first, second))
