"""Every task, each in an environment that it sets up itself. `scripts/run.py` starts them."""

import shutil

import nox

nox.options.default_venv_backend = "venv"
nox.options.reuse_venv = "yes"

PROJECT = nox.project.load_toml("pyproject.toml")
TORCH = "torch==2.13.0"


def install(session, extras, *more):
    """Install the project as a wheel, so that what runs is what users get."""
    shutil.rmtree("build", ignore_errors=True)  # setuptools would keep deleted files in it
    session.install(TORCH, f".[{extras}]", *more)


def install_everything(session):
    tools = nox.project.dependency_groups(PROJECT, "test", "lint")
    install(session, "tokenizers,transformers,formatron", *tools)


@nox.session(default=False)
def demo(session):
    install(session, "transformers,formatron")
    session.run("python", "scripts/demo.py")


@nox.session(default=False)
def quick(session):
    install_everything(session)
    session.run("pytest", "-m", "not slow", *session.posargs)


@nox.session(tags=["test"])
def core(session):
    install_everything(session)
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy", "-p", "vocabridge")
    session.run("pytest", *session.posargs)
