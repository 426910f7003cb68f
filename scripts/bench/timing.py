"""Time contestants in turns, and print them side by side."""

import gc
import time
from collections import defaultdict
from contextlib import suppress

import numpy as np
from tqdm import tqdm

import vocabridge as vb
from vocabridge.decoding.compiled import grammar_cache


class Unsupported(Exception):
    """This contestant cannot run this case."""


def forget_grammars(model):
    """Drop the compiled grammars and their states. What all grammars on the vocabulary share stays."""
    model.vocab.cache.drop(grammar_cache)


def new_server(model, warm_up=()):
    """Empty every cache, so that no schema has been seen. Then serve the `warm_up` cases, and forget their grammars."""
    vb.set_cache_size()
    for case in warm_up:
        with suppress(vb.Error):
            matcher = vb.Constraint(case.grammar, model.vocab).matcher()
            for token_id in case.rows[0]:
                matcher.accept_token(token_id)
    forget_grammars(model)


class Stopwatch:
    def __init__(self):
        self.laps = []

    def __call__(self, function, *arguments):
        start = time.perf_counter_ns()
        result = function(*arguments)
        self.laps.append((time.perf_counter_ns() - start) / 1000)
        return result


class Table:
    """Microseconds for each contestant and case. A ratio uses only the cases that both sides ran."""

    def __init__(self, title):
        self.title = title
        self.laps = defaultdict(dict)

    def add(self, name, case, laps):
        self.laps[name].setdefault(case, []).extend(laps)

    def pooled(self, name, cases=None):
        return np.concatenate([self.laps[name][case] for case in cases or self.laps[name]])

    def rows(self):
        first = next(iter(self.laps))
        for name, cases in self.laps.items():
            laps, common = self.pooled(name), cases.keys() & self.laps[first].keys()
            ratio = self.pooled(name, common).mean() / self.pooled(first, common).mean() if common else np.nan
            by_case = [sum(cases[case]) / sum(self.laps[first][case]) for case in common] or [np.nan]
            yield name, len(cases), *np.percentile(laps, [50, 99]), laps.mean(), ratio, np.median(by_case)

    def show(self):
        lines = [f"\n{self.title:58}{'cases':>6}{'p50 µs':>11}{'p99 µs':>11}{'mean µs':>11}{'÷ first':>9}"]
        lines[0] += f"{'median case':>13}"
        lines += ["  {:56}{:6}{:11.1f}{:11.1f}{:11.1f}{:9.2f}{:13.2f}".format(*row) for row in self.rows()]
        tqdm.write("\n".join(lines))
        return self


def race(title, contestants, cases):
    """A contestant is a function of a case that yields `(stage, laps)`. Each stage gets a table."""
    tables = {}
    for number, case in tqdm(list(enumerate(cases)), title, leave=False):
        for name, contestant in contestants.items():
            gc.collect(0)
            try:
                for stage, laps in list(contestant(case)):
                    tables.setdefault(stage, Table(f"{title}, {stage}")).add(name, number, laps)
            except Unsupported:
                continue
    for table in tables.values():
        table.laps = {name: table.laps[name] for name in contestants if name in table.laps}
        table.show()
    return tables
