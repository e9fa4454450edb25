import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def dockerfile(pytestconfig):
    """Each stage's instructions, by the stage's name and then by keyword."""
    text = (pytestconfig.rootpath / "Dockerfile").read_text().replace("\\\n", "")
    _, *parts = re.split(r"(?m)^FROM .* AS (.+)$", text)
    return {
        stage: dict(re.findall(r"(?m)^([A-Z]+) (.*)", body))
        for stage, body in zip(parts[::2], parts[1::2], strict=True)
    }


@pytest.fixture(scope="session")
def serving_environment(dockerfile, pytestconfig, tmp_path_factory):
    """Made by the Dockerfile's own command, which builds the wheel, from the files that Docker is given."""
    root, source, environment = pytestconfig.rootpath, *map(tmp_path_factory.mktemp, ("source", "serving"))
    for name in re.findall(r"(?m)^!(.+)", (root / ".dockerignore").read_text()):
        (shutil.copytree if (root / name).is_dir() else shutil.copy)(root / name, source / name)
    uv, python = Path(sys.executable).parent, Path(sys.executable).resolve().parent
    variables = {
        "VIRTUAL_ENV": str(environment),
        "PATH": os.pathsep.join(map(str, [python, uv, *os.get_exec_path()])),
        "UV_PYTHON_DOWNLOADS": "never",
    }
    command = dockerfile["serving-packages"]["RUN"]
    subprocess.run(command, shell=True, cwd=source, env=os.environ | variables, check=True)
    shutil.rmtree(source)
    return environment
