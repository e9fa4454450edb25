"""Builds the install for servers from the main pyproject.toml, so that no bound is written twice."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[1]
MAIN = tomllib.loads((ROOT / "pyproject.toml").read_text())
TRAINING_EXTRAS = {"ray", "torch"}


class ServingMetadata(MetadataHookInterface):
    """Keeps, of the main project's dependencies, those that the `serving` group names."""

    def update(self, metadata: dict[str, Any]) -> None:
        project, needed = MAIN["project"], MAIN["dependency-groups"]["serving"]
        metadata.update({field: project[field] for field in metadata["dynamic"]})
        bounded = {Requirement(each).name: each for each in project["dependencies"]}
        metadata["dependencies"] = [bounded[name] for name in needed]
        extras = project["optional-dependencies"]
        metadata["optional-dependencies"] = {name: extras[name] for name in extras.keys() - TRAINING_EXTRAS}


class MainPackages(BuildHookInterface):
    """Puts the main project's packages and its licence in the wheel."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        for package in MAIN["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]:
            build_data["force_include"][str(ROOT / package)] = Path(package).name
        build_data["extra_metadata"][str(ROOT / "LICENSE")] = "LICENSE"
