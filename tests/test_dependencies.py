"""What we import is declared, and what is declared has an exact version."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
FOR_USERS = [*PROJECT["dependencies"], *(line for name, lines in EXTRAS.items() if name != "dev" for line in lines)]
OURS = {"agent_tui", "tests", "benchmarks"}
IN_NEWER_PYTHONS = {"compression"}


def imported(folder):
    names = set()
    for file in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module:
                names.add(node.module)
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names - OURS - IN_NEWER_PYTHONS


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "declared"), [("agent_tui", FOR_USERS), ("tests", FOR_USERS + EXTRAS["dev"])], ids=["source", "tests"]
)
def test_every_imported_package_is_declared(folder, declared):
    names = {canonicalize_name(Requirement(line).name) for line in declared}
    providers = packages_distributions()
    installed = imported(folder) & providers.keys()
    assert {module for module in installed if names.isdisjoint(map(canonicalize_name, providers[module]))} == set()


def test_every_declared_package_has_an_exact_version_that_it_allows():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    assert all(pin.url is None and str(pin.specifier).startswith("==") for pin in pins)
    for wanted in map(Requirement, FOR_USERS + EXTRAS["dev"]):
        versions = [str(pin.specifier)[2:] for pin in pins if pin.name == canonicalize_name(wanted.name)]
        assert wanted.name == "agent-tui" or (versions and all(each in wanted.specifier for each in versions)), wanted
