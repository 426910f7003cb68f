"""How many different values a node has at least. An array of unique items needs enough of them."""

import json
import math
from collections import defaultdict

from vocabridge.readers.json_schema.schema import identity
from vocabridge.tree.json_nodes import Array, Common, Object, String
from vocabridge.tree.limits import spend
from vocabridge.tree.node_terms import NodeTerms
from vocabridge.tree.nodes import Alt, Dfa, Lexeme, Node, Rule, Text, reachable
from vocabridge.tree.terms import Term

_SPELLINGS_OF_A_NUMBER = 3  # 1, 1.0 and 1.00


def variety(terms: NodeTerms, node: Node, enough: int) -> int:
    """It counts no further than `enough`."""

    def of(part: Node) -> int:
        return variety(terms, part, enough)

    match node:
        case Rule():  # any value, or one that holds its own kind
            count = enough
        case Alt():
            constants = [item.item if isinstance(item, Common) else item for item in node.items]
            values = {identity(json.loads(each.text)) for each in constants if isinstance(each, Text)}
            count = max([len(values), *map(of, node.items)])
        case Object(least=0, most=None):
            count = enough if node.others else math.prod(of(m.value) + (not m.is_required) for m in node.members)
        case Object():
            count = math.prod(of(member.value) for member in node.members if member.is_required)
        case Array(is_unique=False, contains=(), most=None):
            count = enough
        case Array(is_unique=False, contains=(), most=int(length)):
            count = math.prod(of(node.item(index)) for index in range(min(length, len(node.first) + 20)))
        case Array():
            count = of(node.item(0)) if node.is_unique and node.most != 0 else 1
        case String():
            count = _count_texts(terms, terms.of(node.content), enough, math.inf if node.most is None else node.most)
        case Lexeme() | Dfa():
            term = terms.of(node)
            spellings = _SPELLINGS_OF_A_NUMBER if _has_point(terms, term) else 1
            count = -(-_count_texts(terms, term, enough * spellings, math.inf) // spellings)
        case _:
            count = 1
    return min(count, enough)


def _count_texts(terms: NodeTerms, start: Term, enough: int, longest: float) -> int:
    count, length, ways = 0, 0, {start: 1}
    while ways and count < enough and length <= longest:
        following: dict[Term, int] = defaultdict(int)
        for term, number in ways.items():
            spend(5)
            count += number * term.is_final
            for chars, rest in terms.edges(term).items():
                following[rest] += min(enough, number * sum(high - low + 1 for low, high in chars.ranges))
        ways, length = following, length + 1
    return count


def _has_point(terms: NodeTerms, start: Term) -> bool:
    reached = reachable([start], lambda term: terms.edges(term).values())
    return any(ord(".") in chars for term in reached for chars in terms.edges(term))
