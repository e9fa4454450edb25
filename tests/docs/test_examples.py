"""The pages' examples, run in order as a reader would. Those that train do so briefly, on a village."""

import json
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
from megusta_recommender.api.recommender import Recommender
from megusta_service.access import Access
from megusta_service.routes import ROUTES
from megusta_training.sample_city import write_sample_city
from megusta_training.settings import Settings, overlaid
from tests.conftest import LIGHT, LINEAR
from tests.docs.manual import COMMANDS, PAGES, blocks, megusta_lines, shell_lines
from tests.recommender.conftest import republish  # noqa: F401 (a fixture)

BRIEFLY = LIGHT | LINEAR
TUTORIAL = "docs/tutorial.md"
GUIDES = [page for page in PAGES if page != TUTORIAL]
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
    r"( +(--home|--out|--user|--json|[^- ][^\s:]*))* *"
)
TOO_MUCH = re.compile(r"experiment\(|database=|ray=|encoder=|fine_tune=")  # likewise, in Python


def filled_in(text):
    return re.sub(r"path/to/\w+", "city", text)


def commands_by_page():
    """Each is run for the first page that shows it."""
    first_shown = {}
    for page in GUIDES:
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


def send(line, server, curl, folder):
    """Runs a line of curl against the server, and returns the body of its 200."""
    _, *arguments = shlex.split(line.replace("localhost:8000", server.url))
    assert any(argument.startswith(server.url) for argument in arguments)
    command = [curl, "--silent", "--noproxy", "*", "--write-out", " %{http_code}", *arguments]
    body, _, status = subprocess.check_output(command, cwd=folder, text=True).rpartition(" ")
    assert status == "200", body
    return body


@pytest.fixture
def brief_training(monkeypatch):
    read = Settings.read
    monkeypatch.setattr(Settings, "read", lambda *given, **named: read(*given, **overlaid(named, BRIEFLY)))


@pytest.fixture
def folder(city, home, republish, brief_training, tmp_path, monkeypatch):  # noqa: F811
    """The working directory. In `home`, v1 is current and v2 is staged."""
    write_sample_city(tmp_path / "city", users=60, restaurants=20, reviews=500, photos=0)
    reviews = pd.read_csv(tmp_path / "city" / "reviews.csv")
    reviews[:450].to_csv(tmp_path / "city" / "reviews.csv", index=False)
    reviews[450:].to_csv(tmp_path / "later.csv", index=False)
    shutil.copytree(city / "photos" / "r1", tmp_path / "photos")
    republish(promote=False)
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


@pytest.mark.parametrize("page", list(filter(python_in, GUIDES)))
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


@pytest.mark.parametrize("line", sorted({line for page in GUIDES for line in requests_in(page)}))
def test_requests(line, server, program, city, tmp_path):
    shutil.copy(min(city.glob("photos/r1/*.jpg")), tmp_path / "photo.jpg")
    send(line, server, program("curl"), tmp_path)


@pytest.mark.slow
def test_the_tutorial(brief_training, program, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level("INFO")
    exec(python_in(TUTORIAL), {})
    replies, from_last_list = [], {}
    with ExitStack() as running:
        for line in shell_lines(TUTORIAL):
            match shlex.split(line):
                case ["megusta", "serve", "--home", home]:
                    server = running.enter_context(serving(tmp_path / home, workers=1))
                case ["megusta", name, *arguments]:
                    assert COMMANDS[name].main(arguments, standalone_mode=False) is None
                case _:
                    line = re.sub(r'(?<=")[A-Z_]+(?=")', lambda found: from_last_list[found[0]], line)
                    replies.append(reply := json.loads(send(line, server, program("curl"), tmp_path)))
                    if "items" in reply:
                        from_last_list["NEXT"] = reply["next"]
                        from_last_list["REQUEST_ID"] = reply["request_id"]
                        from_last_list["RESTAURANT_ID"] = reply["items"][0]["restaurant_id"]
        assert requests.get(f"{server.url}/v1/overview").json()["version"] == "v2"

    first, second, _, again = replies
    (shown,) = map(json.loads, blocks(TUTORIAL, "json"))
    assert shown.keys() <= first.keys()
    assert shown["items"][0].keys() <= first["items"][0].keys()
    first, second, again = (
        [item["restaurant_id"] for item in each["items"]] for each in (first, second, again)
    )
    assert len({*first, *second}) == 6
    assert second[0] in again
    assert blocks(TUTORIAL, "text")[0] in caplog.text


def test_the_table_of_routes_is_the_servers():
    def pattern(path):
        return re.sub(r"{.*?}|[A-Z_]{2,}", "*", path)

    rows = re.findall(r"(?m)^\| `([A-Z]+) (/v1/\S+)`( †)? \| `(\w+)`", PAGES["docs/http.md"])
    assert {(method, pattern(path), bool(mark)) for method, path, mark, _ in rows} == {
        (route.method, pattern(route.path), route.access is Access.READ)
        for route in ROUTES
        if route.path.startswith("/v1/")
    }
    assert {name for *_, name in rows} <= set(dir(Recommender))
