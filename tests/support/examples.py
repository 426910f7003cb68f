"""Run the Python examples in the docs."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def examples_in(page):
    return re.findall(r"(?ms)^```python\n(.*?)^```", (ROOT / page).read_text("utf-8"))


def run_examples(page, only=slice(None), **names):
    """Run a page's examples in order, in one namespace that starts with `names`. They assert their own results."""
    examples = examples_in(page)[only]
    assert examples
    for example in examples:
        exec(compile(example, page, "exec"), names)
    return names
