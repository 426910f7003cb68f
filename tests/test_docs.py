import pytest
from examples import run_examples


@pytest.mark.parametrize("page", ["README.md", "docs/matcher.md", "docs/adapters.md", "docs/formatron.md"])
def test_the_examples(page):
    run_examples(page)


@pytest.mark.slow
def test_the_transformers_example():
    run_examples("docs/engines/transformers.md")
