"""What .ci/lowest relies on, and the uses of a library that its other tests do not reach."""

import re
import subprocess
import sys
import tomllib

from packaging.requirements import Requirement
from typer.testing import CliRunner

from flowkit.cli import app


def test_every_dependency_has_a_lower_bound(repository):
    project = tomllib.loads((repository / "pyproject.toml").read_text())["project"]
    extras = [each for name, each in project["optional-dependencies"].items() if name not in ("all", "dev")]
    requirements = [Requirement(text) for each in (project["dependencies"], *extras) for text in each]
    bounded = {each.name for each in requirements if any(bound.operator == ">=" for bound in each.specifier)}
    assert bounded == {each.name for each in requirements}


def test_every_module_imports():
    code = """
import importlib, pkgutil, flowkit
for module in pkgutil.walk_packages(flowkit.__path__, "flowkit."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def commands(*words):
    result = CliRunner().invoke(app, [*words, "--help"])
    assert (result.exit_code, "Usage" in result.output) == (0, True), words
    yield words
    for name in re.findall(r"^  ([\w-]+)", result.output.partition("Commands:")[2], re.MULTILINE):
        yield from commands(*words, name)


def test_every_command_has_help():
    assert {("init",), ("queue", "retry"), ("dags", "backfill")} <= set(commands())
