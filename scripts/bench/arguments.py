"""The command line that chooses schemas and vocabularies."""

import argparse
from pathlib import Path

from workloads import GGUF_NAMES, Model, schema_cases


def schema_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("schemas", type=_schema_folder, help="a MaskBench folder")
    parser.add_argument("--sizes", nargs="+", choices=GGUF_NAMES, default=list(GGUF_NAMES))
    parser.add_argument("--half", type=int, choices=(0, 1), default=1, help="0 is for tuning, 1 for reporting")
    parser.add_argument("--limit", type=int, default=150, help="how many schemas")
    return parser


def models_and_cases(args):
    for model in map(Model, args.sizes):
        model.other_cases = schema_cases(model, args.schemas, 1 - args.half, None)
        yield model, schema_cases(model, args.schemas, args.half, args.limit)


def _schema_folder(name):
    if not any(Path(name).glob("*.json")):
        raise argparse.ArgumentTypeError(f"{name} holds no .json files")
    return Path(name)
