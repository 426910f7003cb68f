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
from timing import new_server, race
from workloads import json_template_cases, record_cases, regex_cases, template_cases

FEW = 30  # schemas, for the peers that take seconds over each
TEMPLATE_RUNS = 20  # whether kbnf finds a state in its cache varies from run to run


def steps(model, cases):
    for engine in args.engines:
        contestants = hooks.contestants(engine, model)
        warm_up(contestants, model)
        race(f"{engine} {model.name} schemas", contestants, cases[:FEW])


def first_steps(model, cases):
    """All the schemas, against llguidance alone."""
    for engine in args.engines:
        contestants = hooks.contestants(engine, model, list(hooks.ENGINES[engine])[:2])
        warm_up(contestants, model)
        race(f"{engine} {model.name} schemas", contestants, cases)


def shapes(model, cases):
    for engine in args.engines:
        contestants = hooks.contestants(engine, model)
        warm_up(contestants, model)
        workloads = {f"1×{length} tokens": record_cases(model, 1, length) for length in (50, 5000)}
        if engine in ("transformers", "MLX"):
            workloads |= {f"{batch}×50 tokens": record_cases(model, batch, 50) for batch in (16, 128)}
        if engine == "transformers":
            workloads |= {"regexes": regex_cases(model), "template": template_cases(model) * TEMPLATE_RUNS}
            workloads |= {"template with JSON": json_template_cases(model) * TEMPLATE_RUNS}
        for name, workload in workloads.items():
            race(f"{engine} {model.name} {name}", contestants, workload)


def warm_up(contestants, model):
    """Vocabularies and torch.compile cost seconds once, which would swamp the means."""
    new_server(model, model.other_cases)
    for contestant in contestants.values():
        list(contestant(*record_cases(model, 1, 3)))


SECTIONS = [core.first_document, first_steps, steps, shapes, core.backends, core.apply, core.features, core.soak]
SECTIONS = {each.__name__: each for each in SECTIONS}

if __name__ == "__main__":
    parser = schema_parser(__doc__)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--engines", nargs="+", choices=hooks.ENGINES, default=list(hooks.ENGINES))
    args = parser.parse_args()
    torch.set_num_threads(1)
    logging.getLogger("kbnf").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    print(f"{platform.machine()}, Python {platform.python_version()}")
    for model, cases in models_and_cases(args):
        for section in args.sections:
            SECTIONS[section](model, cases)
