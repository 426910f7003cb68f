import pytest
from examples import run_examples


@pytest.mark.parametrize("page", ["matcher", "adapters", "formatron", "compositions"])
def test_the_examples(page):
    run_examples(f"docs/{page}.md")


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md", "docs/engines/transformers.md"])
def test_the_examples_that_run_a_model(page):
    run_examples(page)


@pytest.mark.slow
def test_the_agent_loop():
    run_examples("docs/tools.md", slice(1))
