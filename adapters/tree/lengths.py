"""Put bounds on the length of a regex's texts into the regex itself, where that is simple."""

from vocabridge.tree.nodes import NOTHING, Alt, Node, Repeat, Seq, alt, repeat, seq


def without_empty(node: Node) -> Node:
    """The same texts, except for the empty one. The node is made of text, sets, sequences, choices and repeats."""
    if node.shortest:
        return node
    match node:
        case Alt():
            return alt(map(without_empty, node.items))
        case Seq():
            # Halving keeps the result at n log n atoms.
            middle = len(node.items) // 2
            head, tail = seq(*node.items[:middle]), seq(*node.items[middle:])
            return alt([seq(without_empty(head), tail), without_empty(tail)])
        case Repeat():
            return repeat(without_empty(node.item), 1, node.most)
    return NOTHING


def recounted(node: Node, least: int, most: int | None) -> Node | None:
    """Where only one repeated character varies in length, the bounds go into its counts. Otherwise None."""
    items = node.items if isinstance(node, Seq) else (node,)
    varying = [item for item in items if item.shortest != item.longest]
    if len(varying) != 1 or not isinstance(run := varying[0], Repeat) or not run.item.shortest == run.item.longest == 1:
        return None
    others = int(node.shortest) - run.least
    limits = [limit for limit in (run.most, most if most is None else most - others) if limit is not None]
    counted = repeat(run.item, max(run.least, least - others), min(limits, default=None))
    return seq(*(counted if item is run else item for item in items))
