"""JSON for kbnf, which builds a whole automaton for each regex and so needs them small."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from vocabridge.backends.dfa_writer import as_regex, as_rules
from vocabridge.backends.kbnf.productions import in_blocks
from vocabridge.errors import GrammarError
from vocabridge.tree import charsets, finite, spelling
from vocabridge.tree.composed import Token
from vocabridge.tree.json_nodes import AnyBut, String
from vocabridge.tree.lengths import recounted
from vocabridge.tree.lowering import Lowering
from vocabridge.tree.node_terms import NodeTerms
from vocabridge.tree.nodes import (
    ANY,
    EMPTY,
    NOTHING,
    Dfa,
    Lexeme,
    Node,
    Repeat,
    Rule,
    alt,
    lexeme,
    rebuilt,
    repeat,
    seq,
    walk,
)

_MAX_COUNTED_STATES = 1500
_MAX_TRIE_DEPTH = 60
_LONGEST_RUN_ITEM = 3  # characters, as in `%20`; what is longer counts as a word
_WORDS = 6


class KbnfLowering(Lowering):
    def leaf(self, node: Node) -> Node:
        if isinstance(node, Token):
            raise GrammarError(f"kbnf knows only text, so it cannot run a grammar that names token {node.ids[0]}")
        if isinstance(node, Lexeme) and isinstance(node.item, Dfa):
            return Lexeme(as_regex(node.item), node.mode)
        return as_rules(node) if isinstance(node, Dfa) else node

    def string(self, node: String) -> Node:
        content, any_escape = node.content, node.any_escape
        if isinstance(content, Repeat) and content.item is ANY:
            most = content.most if node.most is None else node.most
            return Rule(seq('"', in_blocks(self.spelled(ANY.ranges, any_escape), content.least, most, seq('"'), "e")))
        if isinstance(content, AnyBut):
            if max(map(len, content.texts)) <= _MAX_TRIE_DEPTH:
                return self._any_but(sorted(content.texts))
            content = finite.combine(NodeTerms(), [content])
        if node.most is not None:
            content = self._counted(node, node.most)
        if isinstance(content, Dfa):
            return seq('"', as_rules(content, lambda ranges: lexeme(self.spelled(ranges, any_escape))), '"')
        return lexeme('"', self.spelled_regex(content, any_escape), '"')

    def _counted(self, node: String, most: int) -> Node:
        """The content within its length. Where counting alongside it would take too many rules, it is narrowed."""
        content = node.content
        if counted := recounted(content, 0, most):
            return counted
        states = len(content.edges) if isinstance(content, Dfa) else content.size
        if most * states > _MAX_COUNTED_STATES and not isinstance(content, Dfa):
            self.substitutes[node] = narrowed = replace(node, content=_shrunk(content, most), most=None)
            return narrowed.content
        if (affordable := max(2 * _MAX_COUNTED_STATES // states, int(content.shortest))) < most:
            self.substitutes[node] = replace(node, most=affordable)
        return finite.combine(NodeTerms(), [content, repeat(ANY, 0, min(most, affordable))])

    def _any_but(self, texts: list[str]) -> Node:
        """A string either holds a character that none of the texts has, leaves their trie at another one, or stops
        short. Keeping the first case apart keeps UTF-8 and escapes out of the trie, which makes its automaton small.
        """
        usual = charsets.union(charsets.of("".join(texts)) + spelling.NEVER_ESCAPED)

        def spelled(ranges: charsets.Ranges) -> Node:
            return self.spelled(ranges, any_escape=False)

        def trie(tails: Iterable[str], is_leaving: bool) -> Node:
            children = defaultdict(list)
            for tail in tails:
                children[tail[:1]].append(tail[1:])
            stop = NOTHING if children.pop("", None) else EMPTY
            here = spelled(charsets.subtract(usual, charsets.of(children))) if is_leaving else stop
            deeper = (seq(spelled(charsets.of(char)), trie(rests, is_leaving)) for char, rests in children.items())
            return alt([here, *deeper])

        unusual = seq(repeat(spelled(usual)), spelled(charsets.invert(usual)))
        differing = alt([lexeme('"', unusual), lexeme('"', trie(texts, is_leaving=True))])
        rest = lexeme(repeat(spelled(ANY.ranges)), '"')
        return alt([seq(differing, rest), lexeme('"', trie(texts, is_leaving=False), '"')])


def _shrunk(regex: Node, most: int) -> Node:
    """The regex with every repetition capped, so that its texts are no longer than `most`."""
    # Most of the room goes to runs of characters, such as a word, rather than to the number of words.
    lists = [node for node in walk(regex) if _is_list_of_words(node) and node.longest > most]
    words = max(_WORDS // max(len(lists), 1), 3)

    def capped(node: Node, cap: int) -> Node:
        parts = [capped(part, cap) for part in node.parts]
        if not isinstance(node, Repeat):
            return rebuilt(node, parts)
        count = min(cap, node.most or cap, words if _is_list_of_words(node) else cap)
        return repeat(parts[0], node.least, max(node.least, count))

    low, high = 0, most
    while low < high:
        cap = (low + high + 1) // 2
        low, high = (cap, high) if capped(regex, cap).longest <= most else (low, cap - 1)
    if not low:
        raise GrammarError("kbnf cannot combine a pattern with its 'maxLength'; use the default backend")
    return capped(regex, low)


def _is_list_of_words(node: Node) -> bool:
    return isinstance(node, Repeat) and node.item.longest > _LONGEST_RUN_ITEM
