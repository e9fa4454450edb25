"""The wheel is whole, and asks for all that it imports."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = [ROOT / "megusta", *ROOT.glob("*/megusta_*/")]
REQUIRED = PYPROJECT["project"]["dependencies"]
EXTRAS = PYPROJECT["project"]["optional-dependencies"]
OPTIONAL = [one for name, extra in EXTRAS.items() if name != "torch" for one in extra]


def files_in(package):
    files = (file for file in package.rglob("*") if file.is_file() and "__pycache__" not in file.parts)
    return {file.relative_to(package) for file in files}


def names(requirements):
    return {canonicalize_name(Requirement(one).name) for one in requirements}


def imported_by(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield node.module.partition(".")[0]


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.name)
def test_every_file_is_installed(serving_environment, package):
    (installed,) = serving_environment.glob(f"lib/*/site-packages/{package.name}")
    assert files_in(installed) == files_in(package)


def test_every_import_is_of_a_declared_dependency():
    modules = {name for package in PACKAGES for file in package.rglob("*.py") for name in imported_by(file)}
    modules -= {*sys.stdlib_module_names, *(package.name for package in PACKAGES)}
    # On a machine with an NVIDIA device, faiss-gpu stands in for faiss-cpu.
    declared = names([*REQUIRED, *OPTIONAL, *EXTRAS["torch"], "faiss-gpu"])
    providers = {"torch": ["torch"]} | packages_distributions()  # `make install` leaves it out
    assert "flask" in modules
    assert {module for module in modules if not names(providers.get(module, [])) & declared} == set()


def test_requirements_txt_pins_every_dependency_and_names_no_host():
    text = (ROOT / "requirements.txt").read_text()
    pins = [Requirement(line) for line in text.splitlines() if not line.startswith("#")]
    pinned = {pin.name: next(iter(pin.specifier)).version for pin in pins if not pin.url}
    groups = [one for group in PYPROJECT["dependency-groups"].values() for one in group]
    for wanted in map(Requirement, [*REQUIRED, *OPTIONAL, *groups]):
        assert pinned.get(canonicalize_name(wanted.name), "0") in wanted.specifier & ">0", wanted
    assert "://" not in text
    assert "torch" not in pinned  # which brings gigabytes of CUDA
