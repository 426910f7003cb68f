"""Install the project as users do, and use it away from the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]

PLUGIN = """
from vocabridge import Vocabulary
from vocabridge.backends.llguidance import compile_grammar
class Tokenizer: pass
def load(source): return Vocabulary([b"a", b"</s>"], 1)
"""

ENTRY_POINTS = """
[vocabridge.backends]
mine = plugin:compile_grammar
broken = missing:compile_grammar
[vocabridge.loaders]
plugin = plugin:load
broken = missing:load
"""

PROGRAM = """
import importlib.resources, importlib.util, plugin, vocabridge as vb

def error(function, *arguments):
    try:
        function(*arguments)
    except vb.Error as error:
        return str(error)

assert importlib.resources.files(vb).joinpath("py.typed").is_file()
assert not importlib.util.find_spec("adapters") and not importlib.util.find_spec("vocab")
assert "missing" in error(vb.Constraint, vb.Grammar.regex("a"), plugin.Tokenizer(), "broken")
assert "vocabridge[formatron]" in error(vb.Grammar.formatron, None)
assert "vocabridge[tokenizers]" in error(vb.load_vocabulary, "gpt2")
assert "vocabridge[transformers]" in error(__import__, "vocabridge.engines.transformers")
for backend in ("automaton", "kbnf", "llguidance", "mine"):
    matcher = vb.Constraint(vb.Grammar.regex("a+"), plugin.Tokenizer(), backend).matcher()
    for token_id in (0, 0, 1):
        matcher.accept_token(token_id)
    print(matcher.result())
"""


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    for name in ("adapters", "vocab"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "test", cwd=folder)
    return folder


@pytest.fixture
def python(tmp_path):
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    return str(tmp_path / "env" / ("Scripts" if sys.platform == "win32" else "bin") / "python")


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_runs_a_constraint(repository, python, tmp_path, route):
    target = f"git+{repository.as_uri()}"
    if route == "wheel":
        run(python, "-m", "pip", "wheel", "--no-deps", str(repository), cwd=tmp_path)
        [target] = tmp_path.glob("vocabridge-*.whl")
    run(python, "-m", "pip", "install", str(target), cwd=tmp_path)

    (tmp_path / "plugin.py").write_text(PLUGIN)
    (metadata := tmp_path / "plugin-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(ENTRY_POINTS)
    assert run(python, "-c", PROGRAM, cwd=tmp_path).split() == ["aa"] * 4


def test_the_tokenizers_extra_brings_a_release_that_works(repository, python, tmp_path):
    load = [python, "-c", "import vocabridge as vb; print(vb.load_vocabulary('gpt2').eos_ids)"]
    run(python, "-m", "pip", "install", str(repository), "tokenizers>=1", "huggingface-hub", cwd=tmp_path)
    with pytest.raises(AssertionError, match=r"MissingExtra.*vocabridge\[tokenizers\]"):
        run(*load, cwd=tmp_path)
    run(python, "-m", "pip", "install", f"{repository}[tokenizers]", cwd=tmp_path)
    assert run(*load, cwd=tmp_path).strip() == "(50256,)"


def test_importing_loads_nothing_optional(tmp_path):
    loaded = run(sys.executable, "-c", "import sys, vocabridge; print(*sys.modules)", cwd=tmp_path).split()
    assert not {"torch", "transformers", "pydantic", "kbnf", "llguidance", "tokenizers"} & set(loaded)
