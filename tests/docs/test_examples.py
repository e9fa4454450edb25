"""The pages' examples, run in order as a reader would. Those that train do so briefly, on a village."""

import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack, closing

import pandas as pd
import pytest
import requests

import megusta
from benchmarks.server import serving
from megusta_training.sample_city import write_sample_city
from megusta_training.settings import Settings, overlaid
from tests.conftest import LIGHT, LINEAR
from tests.docs.manual import COMMANDS, PAGES, blocks, megusta_lines, shell_lines
from tests.recommender.conftest import republish  # noqa: F401 (a fixture)

BRIEFLY = LIGHT | LINEAR
PLACEHOLDERS = {
    "DATA": "city",
    "HOME": "home",
    "PHOTOS": "photos",
    "ID": "u1",
    "v4": "v2",
}
# The other commands, and these with other flags, take minutes or need a server. They are only parsed.
RUNNABLE = re.compile(
    r"(check|train|evaluate|embed|recommend|versions|promote|rollback|prune|backup|restore)"
    r"( +(--home|--out|--user|--json|[^- ]\S*))* *"
)
TOO_MUCH = re.compile(r"experiment\(|database=|ray=|encoder=|fine_tune=")  # likewise, in Python


def filled_in(text):
    return re.sub(r"path/to/\w+", "city", text)


def commands_by_page():
    """Each is run for the first page that shows it."""
    first_shown = {}
    for page in PAGES:
        lines = (re.sub(r"\[.*?\](\.\.\.)?", "", filled_in(line)) for line in megusta_lines(page))
        for line in filter(RUNNABLE.fullmatch, lines):
            first_shown.setdefault(tuple(PLACEHOLDERS.get(word, word) for word in shlex.split(line)), page)
    return {
        page: [call for call in first_shown if first_shown[call] == page] for page in first_shown.values()
    }


def python_in(page):
    return "".join(filled_in(code) for code in blocks(page, "python") if not TOO_MUCH.search(code))


def requests_in(page):
    return [line for line in shell_lines(page) if line.startswith("curl ")]


@pytest.fixture
def folder(city, home, republish, tmp_path, monkeypatch):  # noqa: F811
    """The working directory. In `home`, v1 is current and v2 is staged."""
    write_sample_city(tmp_path / "city", users=60, restaurants=20, reviews=500, photos=0)
    reviews = pd.read_csv(tmp_path / "city" / "reviews.csv")
    reviews[:450].to_csv(tmp_path / "city" / "reviews.csv", index=False)
    reviews[450:].to_csv(tmp_path / "later.csv", index=False)
    shutil.copytree(city / "photos" / "r1", tmp_path / "photos")
    republish(promote=False)
    read = Settings.read
    monkeypatch.setattr(Settings, "read", lambda *given, **named: read(*given, **overlaid(named, BRIEFLY)))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("calls", list(commands_by_page().values()), ids=list(commands_by_page()))
def test_commands(calls, folder):
    if any(name == "train" for name, *_ in calls):
        shutil.rmtree(folder / "home")
    for name, *arguments in calls:
        assert COMMANDS[name].main(arguments, standalone_mode=False) is None  # or else it is an exit code
        if "--out" in arguments:
            assert (folder / arguments[arguments.index("--out") + 1]).exists()


@pytest.mark.parametrize("page", list(filter(python_in, PAGES)))
def test_python(page, folder, monkeypatch):
    code, load = python_in(page), megusta.load
    if "megusta.train(" in code:
        shutil.rmtree(folder / "home")
    with ExitStack() as loaded:
        monkeypatch.setattr(megusta, "load", lambda home: loaded.enter_context(closing(load(home))))
        exec(compile(code, page, "exec"), {"frame": pd.read_csv("later.csv")})


@pytest.fixture(scope="module")
def server(trained_home, tmp_path_factory):
    with serving(
        shutil.copytree(trained_home, tmp_path_factory.mktemp("docs") / "home"), workers=1
    ) as server:
        yield server


@pytest.mark.parametrize("line", sorted({line for page in PAGES for line in requests_in(page)}))
def test_requests(line, server, program, city, tmp_path):
    shutil.copy(min(city.glob("photos/r1/*.jpg")), tmp_path / "photo.jpg")
    _, *arguments = shlex.split(line.replace("localhost:8000", server.url))
    assert any(argument.startswith(server.url) for argument in arguments)
    command = [program("curl"), "--silent", "--noproxy", "*", "--write-out", " %{http_code}", *arguments]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).endswith(" 200")


def test_the_table_of_routes_is_the_servers(server):
    def route(method, path):
        return method.upper(), re.sub(r"{.*?}|[A-Z_]{2,}", "*", path)

    paths = requests.get(f"{server.url}/openapi.json").json()["paths"]
    served = {route(method, path) for path in paths for method in paths[path] if path.startswith("/v1/")}
    assert {
        route(*found) for found in re.findall(r"(?m)^\| `([A-Z]+) (/v1/\S+)`", PAGES["docs/http.md"])
    } == served
