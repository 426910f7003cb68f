"""Time vocabridge beside its peers, in turns, on one thread."""

import logging
import platform
import sys
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests" / "support"))

import core
import hooks
import torch
from arguments import models_and_cases, schema_parser
from timing import race
from workloads import json_template_cases, record_cases, regex_cases, template_cases

CHART_ROWS = {}
TEMPLATE_RUNS = 20  # whether kbnf finds a state in its cache varies from run to run


def steps(model, cases):
    for engine in hooks.ENGINES:
        contestants = hooks.contestants(engine, model)
        warm_up(contestants, model)
        CHART_ROWS[engine] = race(f"{engine} {model.name} schemas", contestants, cases)["cached"]


def shapes(model, cases):
    for engine in hooks.ENGINES:
        contestants = hooks.contestants(engine, model)
        warm_up(contestants, model)
        workloads = {f"1×{length} tokens": record_cases(model, 1, length) for length in (50, 5000)}
        if engine == "transformers":
            workloads |= {f"{batch}×50 tokens": record_cases(model, batch, 50) for batch in (16, 128)}
            workloads |= {"regexes": regex_cases(model), "template": template_cases(model) * TEMPLATE_RUNS}
            workloads |= {"template with JSON": json_template_cases(model) * TEMPLATE_RUNS}
        for name, workload in workloads.items():
            race(f"{engine} {model.name} {name}", contestants, workload)


def warm_up(contestants, model):
    """Vocabularies and torch.compile cost seconds once, which would swamp the means."""
    for contestant in contestants.values():
        list(contestant(*record_cases(model, 1, 3)))


def draw(path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 5.5), layout="constrained")
    plots = figure.subplots(len(CHART_ROWS), sharex=True, height_ratios=[len(t.laps) for t in CHART_ROWS.values()])
    for plot, (engine, table) in zip(plots, CHART_ROWS.items(), strict=True):
        names, *_, means, _ = zip(*table.rows(), strict=True)
        colours = ["#1f6feb" if name.startswith("vocabridge") else "#9aa4af" for name in names]
        plot.bar_label(plot.barh(names, means, color=colours, log=True), fmt="{:,.0f}", padding=3)
        plot.set_title(engine, loc="left", fontsize=10, fontweight="bold")
        plot.invert_yaxis()
        plot.spines[["top", "right"]].set_visible(False)
    plots[-1].set(xlabel="mean µs a step (log scale; shorter is better)", xlim=(1, None))
    figure.savefig(path, dpi=110)


SECTIONS = {
    each.__name__: each
    for each in (steps, shapes, core.apply, core.overhead, core.new_schema, core.features, core.soak)
}

if __name__ == "__main__":
    parser = schema_parser(__doc__)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--chart", type=Path, help="draw the steps of the last size here")
    args = parser.parse_args()
    torch.set_num_threads(1)
    logging.getLogger("kbnf").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    print(f"{platform.machine()}, Python {platform.python_version()}")
    for model, cases in models_and_cases(args):
        for section in args.sections:
            SECTIONS[section](model, cases)
    if args.chart:
        draw(args.chart)
