"""JSON strings: lengths, patterns and formats."""

import math

from vocabridge.readers.json_schema import formats
from vocabridge.readers.json_schema.branches import Branch, Patterns
from vocabridge.tree import finite
from vocabridge.tree.json_nodes import ANY_STRING, AnyBut, String
from vocabridge.tree.lengths import recounted, without_empty
from vocabridge.tree.nodes import ANY, ANY_TEXT, NOTHING, Chars, Dfa, Node, Text, alt, repeat, walk

KEYWORDS = ("pattern", "format", "substringOf", "$without", "$except", "maxLength", "minLength", "$once", "jsonOf")


def fits(patterns: Patterns, branch: Branch, embedded: list[Node], text: str) -> bool:
    if branch.keywords.keys().isdisjoint(KEYWORDS):
        return True
    least, most = _lengths(branch)
    return (
        least <= len(text) <= (math.inf if most is None else most)
        and all(patterns.terms.matches(node, text) for node in embedded + _wanted(patterns, branch))
        and not any(patterns.matches(pattern, text) for pattern in branch.all("$without"))
    )


def strings(patterns: Patterns, branch: Branch, embedded: list[Node]) -> Node:
    """`embedded` has the texts that `jsonOf` asks for, if it is there."""
    if branch.keywords.keys().isdisjoint(KEYWORDS):
        return ANY_STRING
    wanted, unwanted = embedded + _wanted(patterns, branch), list(map(patterns.node, branch.all("$without")))
    least, most = _lengths(branch)
    excluded = [value for value in branch.excluded() if isinstance(value, str)]
    if not (wanted or unwanted or least) and most is None:
        if excluded or "$once" in branch.keywords:
            return String(AnyBut(frozenset(excluded)) if excluded else ANY_TEXT, any_escape=False)
        return ANY_STRING
    schema, keyword = branch.source(*KEYWORDS)
    with schema.blame("pattern" if keyword.startswith("$") else keyword):
        if excluded := [text for text in excluded if fits(patterns, branch, embedded, text)]:
            unwanted.append(alt(map(Text, excluded)))
        wanted = _at_least(wanted or [ANY_TEXT], least)
        is_regex = len(wanted) == 1 and not unwanted
        content = wanted[0] if is_regex else finite.combine(patterns.terms, wanted, unwanted)
    if content is NOTHING or (most is not None and content.shortest > most):
        return NOTHING
    any_escape = "$once" not in branch.keywords and _may_need_escapes(content)
    return String(content, None if most is None or content.longest <= most else most, any_escape)


def _lengths(branch: Branch) -> tuple[int, int | None]:
    least, most = branch.counts("Length")
    for name in branch.all("format"):
        if name in formats.MAX_LENGTHS:
            most = min(formats.MAX_LENGTHS[name], math.inf if most is None else most)  # type: ignore[assignment]
    return least, most


def _wanted(patterns: Patterns, branch: Branch) -> list[Node]:
    found: list[Node] = []
    for schema in branch.schemas:
        if (name := schema.keywords.get("format")) in formats.PATTERNS:
            found.append(formats.node(name))
        if "pattern" in schema.keywords:
            with schema.blame("pattern"):
                found.append(patterns.node(schema.keywords["pattern"]))
        if "substringOf" in schema.keywords:
            with schema.blame("substringOf"):
                found.append(finite.substrings(schema.keywords["substringOf"]))
    return list(dict.fromkeys(found))


def _at_least(nodes: list[Node], least: int) -> list[Node]:
    """Nodes whose common texts are also that long."""
    first, *others = nodes
    if any(node.shortest >= least for node in nodes):
        return nodes
    if counted := recounted(first, least, None):
        return [counted, *others]
    if least == 1 and not isinstance(first, Dfa):
        return [without_empty(first), *others]
    return [*nodes, repeat(ANY, least)]


def _may_need_escapes(content: Node) -> bool:
    """Where only plain ASCII fits, a backslash could only lead the model astray."""
    if isinstance(content, Dfa):
        sets = [ranges for edges in content.edges for ranges, _ in edges]
    else:
        sets = [node.ranges for node in walk(content) if isinstance(node, Chars)]
    return any(ranges[-1][1] > 0x7F for ranges in sets)
