"""Every task, each in an environment that it sets up itself. `scripts/run.py` starts them."""

import shutil
import sys
import tempfile
from pathlib import Path

import nox

nox.options.default_venv_backend = "venv"
nox.options.reuse_venv = "yes"
nox.options.error_on_missing_interpreters = True

PROJECT = nox.project.load_toml("pyproject.toml")
PYTHON = "3.15"
OLDER_PYTHON = "3.14"  # vLLM and xgrammar have no build for a later one
OLDEST_EXLLAMAV3 = "exllamav3==1.4.9"
HUB_TRANSPORT = "httpcore2<2.19"  # later ones overflow on a very long HF_HUB_ETAG_TIMEOUT
GPU_ONLY = ("torchaudio", "torchcodec", "PyNvVideoCodec", "flashinfer", "tilelang", "nvidia-", "nvtx")
GPU_ONLY += ("fastsafetensors", "instanttensor", "quack-", "tokenspeed", "humming")


def install(session, extras, *more):
    """Install the project as a wheel, so that what runs is what users get."""
    # setuptools builds beside the sources, where it keeps deleted files and where two sessions would collide.
    with tempfile.TemporaryDirectory() as sources:
        for folder in PROJECT["tool"]["setuptools"]["package-dir"].values():
            shutil.copytree(folder, Path(sources, folder))
        for name in "pyproject.toml", "README.md", "LICENSE":
            shutil.copy(name, sources)
        session.install(f"{sources}[{extras}]", HUB_TRANSPORT, *more)


def tools(*groups):
    return nox.project.dependency_groups(PROJECT, *groups)


def install_everything(session):
    """All engines but the servers and RWKV. The ExLlamas compile only when imported, which the tests forestall."""
    session.env["CMAKE_ARGS"] = "-DLLAVA_BUILD=OFF"  # llama.cpp's multimodal part takes minutes more to build
    extras = "tokenizers,sentencepiece,mistral,chat,transformers,exllamav2,exllamav3,llamacpp,mlx,formatron"
    install(session, extras, *["mlx[cpu]"] * (sys.platform == "linux"), *tools("test", "lint"))


def install_vllm(session):
    """Its CUDA wheel, without what only a GPU needs."""
    session.install("--no-deps", *PROJECT["project"]["optional-dependencies"]["vllm"])
    listing = "import importlib.metadata as m; print(*m.requires('vllm'), sep='\\n')"
    requirements = session.run_install("python", "-c", listing, silent=True).splitlines()
    needed = [line for line in requirements if not line.startswith(GPU_ONLY) and "extra ==" not in line]
    install(session, "mistral,chat,rwkv,formatron", "fastokens", *needed, *tools("test"))


@nox.session(default=False)
def demo(session):
    install(session, "transformers,formatron")
    session.run("python", "scripts/demo.py", *session.posargs)


@nox.session(default=False)
def dev(session):
    """An environment in which edits take effect at once, and in which an editor can follow imports."""
    install_everything(session)
    session.install("--no-deps", "--editable", ".", "--config-settings", "editable_mode=strict")
    session.log(f"Choose {session.bin}/python as your interpreter. Run this again when you add a module.")


@nox.session(python=PYTHON, tags=["test"], allow_parallel=True)
def core(session):
    install_everything(session)
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy", "-p", "vocabridge")
    session.run("lint-imports")
    session.run("pytest", *session.posargs)
    oldest = str(Path(session.create_tmp(), "oldest").absolute())
    session.install("--no-deps", "--target", oldest, OLDEST_EXLLAMAV3)
    session.run("pytest", "tests/adapters/engines/test_exllamav3.py", "-m", "not slow", env={"PYTHONPATH": oldest})


@nox.session(python=OLDER_PYTHON, tags=["test"], allow_parallel=True)
def vllm(session):
    """vLLM pins an older llguidance, so the backends are tested here again. SGLang and RWKV need much the same."""
    install_vllm(session)
    session.run("pytest", "tests/vllm", "tests/adapters/backends", *session.posargs)
    session.run("pytest", "tests/sglang", *session.posargs)
    session.run("pytest", "tests/rwkv", *session.posargs)


@nox.session(python=OLDER_PYTHON, default=False)
def bench(session):
    """Arguments: a script in scripts/bench, then its own."""
    install_everything(session)
    session.install(*tools("bench"))
    # guidance pins an llguidance that is too old for us, and Outlines an older Python than it needs.
    session.install("--no-deps", "--ignore-requires-python", "guidance", "guidance-stitch", "outlines")
    script, *arguments = session.posargs or ["decoding", "--help"]
    session.run("python", f"scripts/bench/{script}.py", *arguments, env={"OMP_NUM_THREADS": "1"})


@nox.session(python=OLDER_PYTHON, default=False, name="bench-vllm")
def bench_vllm(session):
    install_vllm(session)
    for script in "vllm_steps", "sglang_steps":
        session.run("python", f"scripts/bench/{script}.py", *session.posargs)
    session.run("python", "scripts/bench/vllm_pauses.py")
