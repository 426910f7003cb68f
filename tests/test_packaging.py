"""Install the project as users do, and use it away from the checkout."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from examples import examples_in
from matrix import sentencepiece
from models import SMOLLM2, model_folder
from tokenizer_files import llama3_folder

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

    # The example needs torch, which takes minutes to install, so it borrows that from this environment.
    [packages] = tmp_path.glob("env/**/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    check = "\nimport vocabridge, sys; assert vocabridge.__file__.startswith(sys.prefix)"
    assert "Valencia" in run(python, "-c", examples_in("README.md")[0] + check, cwd=tmp_path)


SUMMARY = """
import hashlib, sys, tokenizers, vocabridge as vb
def summary(source):
    vocab = vb.load_vocabulary(source, eos_ids=0)
    ids = vb.encode_prompt(source, "Hello,  wörld 12345\\n猫</s> it's")
    digest = hashlib.sha256(repr(vocab.tokens).encode()).hexdigest()
    print(digest, sorted(vocab.special_ids), vocab.drops_leading_space, ids)
for path in sys.argv[1:]:
    summary(path)
    if tokenizers.__version__.startswith("1."):
        live = tokenizers.Tokenizer.from_file(path)
        live.save(path + ".new.json")
        summary(live)
        summary(live.compile())
"""


def test_tokenizers_1_and_its_files_give_what_earlier_releases_do(repository, python, tmp_path):
    mistral = sentencepiece(tmp_path)
    mistral.add_bos_token = True
    mistral.backend_tokenizer.save(str(tmp_path / "mistral.json"))
    folders = {"llama3": llama3_folder(), "smollm2": model_folder(SMOLLM2), "t5": model_folder("google/flan-t5-small")}
    for name, folder in folders.items():
        shutil.copy(folder / "tokenizer.json", tmp_path / f"{name}.json")
    names = [f"{name}.json" for name in ("mistral", *folders)]
    run(python, "-m", "pip", "install", f"{repository}[tokenizers]", "tokenizers>=1", cwd=tmp_path)

    expected = run(sys.executable, "-c", SUMMARY, *names, cwd=tmp_path).splitlines()
    assert run(python, "-c", SUMMARY, *names, cwd=tmp_path).splitlines() == [
        line for line in expected for _ in range(3)
    ]
    assert (
        run(sys.executable, "-c", SUMMARY, *(f"{name}.new.json" for name in names), cwd=tmp_path).splitlines()
        == expected
    )


def test_importing_loads_nothing_optional(tmp_path):
    loaded = run(sys.executable, "-c", "import sys, vocabridge; print(*sys.modules)", cwd=tmp_path).split()
    assert not {"torch", "transformers", "pydantic", "kbnf", "llguidance", "tokenizers"} & set(loaded)
