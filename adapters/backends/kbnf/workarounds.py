"""Reshape productions around the faults in kbnf's parser. The language stays the same."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import count

from vocabridge.backends.kbnf.productions import Production, Rules, Symbol
from vocabridge.backends.kbnf.syntax import NEVER
from vocabridge.tree.analysis import cycles
from vocabridge.tree.limits import spend
from vocabridge.tree.nodes import reachable

_MAX_REGEX_USES = 8
_MAX_COPIES = 8


def work_around_faults(rules: Rules) -> Rules:
    """The rules that are still needed. Rule 0 is among them unless it matches nothing."""
    numbers = count(len(rules))
    rules = _merge_unit_cycles(_drop_unused(rules))
    _turn_tail_recursion(rules, numbers)
    rules = _drop_unused(rules)
    _share_regexes(rules, numbers)
    _guard_tails(rules, numbers)
    return rules


def _symbols(productions: list[Production]) -> list[Symbol]:
    return [symbol for production in productions for symbol in production]


def _nonterminals(productions: list[Production]) -> list[int]:
    return [symbol for production in productions for symbol in production if isinstance(symbol, int)]


def _drop_unused(rules: Rules) -> Rules:
    """Drop rules that have no productions, the productions that need them, and whatever is then out of reach."""
    users = defaultdict(set)
    for number, productions in rules.items():
        for used in _nonterminals(productions):
            users[used].add(number)
    emptied = [number for number, productions in rules.items() if not productions]
    for dead in emptied:
        for user in users[dead]:
            spend(len(rules[user]))
            if rules[user]:
                rules[user] = [production for production in rules[user] if dead not in production]
                if not rules[user]:
                    emptied.append(user)
    return {
        number: rules[number] for number in reachable([0] if rules.get(0) else [], lambda n: _nonterminals(rules[n]))
    }


def _units(productions: list[Production]) -> list[int]:
    return _nonterminals([production for production in productions if len(production) == 1])


def _merge_unit_cycles(rules: Rules) -> Rules:
    """kbnf never finishes completing `a ::= b; b ::= a;`."""
    merged: dict[Symbol, int] = {}
    for members in cycles({number: _units(productions) for number, productions in rules.items()}):
        merged |= dict.fromkeys(members, min(members))
    if not merged:
        return rules
    result: Rules = defaultdict(list)
    for number, productions in rules.items():
        head = merged.get(number, number)
        renamed = (tuple(merged.get(symbol, symbol) for symbol in production) for production in productions)
        result[head] += [production for production in renamed if production != (head,)]
    return dict(result)


def _turn_tail_recursion(rules: Rules, numbers: Iterator[int]) -> None:
    """Make it left recursion, the only kind that kbnf runs in constant space once tails are guarded."""
    tails = {number: _nonterminals([production[-1:] for production in rules[number]]) for number in rules}
    if not (groups := cycles(tails)):
        return
    uses = Counter([0, *(used for productions in rules.values() for used in _nonterminals(productions))])
    for members in groups:
        inner_uses = Counter(tail for member in members for tail in tails[member])
        entries = [member for member in members if uses[member] > inner_uses[member]]
        if len(entries) <= _MAX_COPIES:
            group = {member: rules[member] for member in members}
            for entry in entries:
                rules |= _left_recursive(group, entry, numbers)


def _left_recursive(group: Rules, entry: int, numbers: Iterator[int]) -> Rules:
    """New rules for an entry into a group: one for each member, matching the texts after which that member is due."""
    before: dict[Symbol, int] = {member: next(numbers) for member in group}
    due_at_once = set(reachable([entry], lambda member: (unit for unit in _units(group[member]) if unit in group)))
    result: Rules = {number: [] for number in (entry, *before.values())}
    for member, productions in group.items():
        spend(10 * len(productions))
        for production in productions:
            head, body = (before[production[-1]], production[:-1]) if production[-1] in group else (entry, production)
            result[head].append((before[member], *body))
            if body and member in due_at_once:
                result[head].append(body)
    return result


def _share_regexes(rules: Rules, numbers: Iterator[int]) -> None:
    """kbnf goes through a regex's whole automaton for each use, and inlines a rule that has one symbol."""
    uses = Counter(symbol for productions in rules.values() for symbol in _symbols(productions))
    regexes = [symbol for symbol in uses if str(symbol).startswith(('#"', "#e")) and uses[symbol] > _MAX_REGEX_USES]
    shared: dict[Symbol, int] = {regex: next(numbers) for regex in regexes}
    for number, productions in rules.items():
        rules[number] = [tuple(map(shared.get, production, production)) for production in productions]
    rules |= {number: [(regex,), (NEVER,)] for regex, number in shared.items()}


def _guard_tails(rules: Rules, numbers: Iterator[int]) -> None:
    """Keep kbnf from taking Leo's short cut through a nonterminal that ends a production.

    When it compacts its chart, it forgets which rule the short cut came from. Two rules with the same tail then
    get each other's masks. It takes no short cut if two items wait for the nonterminal, which a guard ensures.
    """
    guards: dict[int, int] = {}
    for productions in rules.values():
        for index, (*body, tail) in enumerate(productions):
            if body and isinstance(tail, int):
                if tail not in guards:
                    guards[tail] = next(numbers)
                productions[index] = (*body, guards[tail])
    for tail, guard in guards.items():
        twin = next(numbers)
        rules |= {guard: [(tail,), (twin,)], twin: [(tail,), (NEVER,)]}
        if len(rules[tail]) == 1:  # kbnf might write it into the guard, where nothing would wait for it
            rules[tail].append((NEVER,))
