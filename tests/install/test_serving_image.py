"""The install for servers, as the Dockerfile makes it, in a plain environment. No Docker engine is needed."""

import base64
import json
import shutil
import subprocess
import sys
from contextlib import closing

import msgspec
import pytest

import megusta
from benchmarks.server import running
from tests.conftest import copy_home
from tests.recommender.conftest import postgresql  # noqa: F401 (fixture)
from tests.search.conftest import searchable_home, town_data  # noqa: F401 (fixtures)
from tests.service.conftest import Client, answer_in


@pytest.fixture(scope="module")
def python(serving_environment, pytestconfig):
    """It is given the kernels that `prepare.py` compiled, which did so without SciPy as it would."""
    checkout = pytestconfig.rootpath / "recommender"
    (installed,) = serving_environment.glob("lib/*/site-packages")
    for file in checkout.rglob("*.nb[ic]"):
        (copy := installed / file.relative_to(checkout)).parent.mkdir(exist_ok=True)
        shutil.copy(file, copy)
    return str(serving_environment / "bin" / "python")


@pytest.fixture(scope="module")
def server(python, trained_home, tmp_path_factory):
    home = copy_home(trained_home, tmp_path_factory.mktemp("image") / "home")
    command = ["megusta", "serve", "--home", str(home), "--workers", "1"]
    # The variable keeps the working directory, which is the checkout, off the path.
    with running(command, 1, {"PYTHONSAFEPATH": "1"}, python) as server:
        assert server.workers()[0].cmdline()[0] == python
        yield server


@pytest.fixture
def client(server):
    with Client(server) as client:
        yield client


def test_it_holds_no_training_library(serving_environment):
    installed = {folder.name for folder in serving_environment.glob("lib/*/site-packages/*/")}
    assert "flask" in installed
    assert not installed & {"tensorflow", "keras", "pandas", "scipy", "sklearn"}


def test_plain_pip_installs_the_same(python, pytestconfig):
    """Beside what the Dockerfile's command brought, it would add nothing."""
    options = ["--dry-run", "--quiet", "--report", "-", "--constraint", "requirements.txt"]
    command = [sys.executable, "-m", "pip", "--python", python, "install", *options, "./serving[s3]"]
    (added,) = json.loads(subprocess.check_output(command, cwd=pytestconfig.rootpath))["install"]
    assert added["metadata"]["name"] == "megusta"
    assert "granian<3.1,>=3" in added["metadata"]["requires_dist"]


@pytest.mark.parametrize("command", ["train", "evaluate", "check"])
def test_a_command_that_it_lacks_a_library_for_says_what_to_install(python, city, tmp_path, command):
    home = [] if command == "check" else ["--home", "home"]
    arguments = [python, "-m", "megusta", command, city, *home]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and not any(tmp_path.iterdir())
    assert "`pip install .`" in done.stderr and "Traceback" not in done.stderr


def test_it_answers_from_postgresql(python, home, postgresql):  # noqa: F811
    def run(*arguments):
        command = [python, "-m", "megusta", *arguments, "--home", home]
        return subprocess.check_output(command, cwd=home.parent, text=True)

    url, from_sqlite = postgresql.emptied("second"), run("recommend", "--user", "u1")
    run("move", "--database", url)
    assert run("recommend", "--user", "u1", "--database", url) == from_sqlite


def test_it_answers_as_the_checkout_does(client, trained_home):
    request = {"user_id": "u1", "explain": True, "open_at": "2026-05-01T20:30", "price": ["$", 2, 3]}
    with closing(megusta.load(trained_home)) as recommender:
        expected = msgspec.json.encode(recommender.recommend(**request, preview=True))
    assert client.recommend(**request) == answer_in(json.loads(expected))


def test_it_searches_by_meaning(python, searchable_home, tmp_path):  # noqa: F811
    command = [python, "-m", "megusta", "search", "hamburguesas", "--json", "--home", searchable_home]
    assert "Burgers" in json.loads(subprocess.check_output(command, cwd=tmp_path))["items"][0]["categories"]


def test_it_takes_writes_and_photos(client, city):
    photo = min(city.glob("photos/r1/*.jpg")).read_bytes()
    upload, encoded = {"data": photo, "headers": {"Content-Type": "image/jpeg"}}, base64.b64encode(photo)
    client.ok("PUT", "/v1/restaurants/new", json={"hours": "24/7", "price": "$$", "categories": "Bar, Tapas"})
    photo_id = client.ok("POST", "/v1/restaurants/new/photos", **upload)["photo_id"]
    assert client.get(f"/v1/restaurants/new/photos/{photo_id}").headers["Content-Type"] == "image/jpeg"
    found = client.ok("POST", "/v1/search?limit=2", **upload)["items"]
    assert {item["restaurant_id"] for item in found} == {"r1", "new"}
    assert any(client.ok("POST", "/v1/embeddings", **upload)["vector"])

    assert client.review("ana", "new").ok
    with_photo = {"user_id": "ana", "restaurant_ids": ["r2"], "photo": encoded.decode()}
    assert client.ok("POST", "/v1/scores", json=with_photo)["personalized"]
    client.ok("DELETE", "/v1/users/ana")
    client.ok("DELETE", "/v1/restaurants/new")


@pytest.mark.parametrize(
    "path",
    [
        "/",
        "/console/main.js",
        "/openapi.json",
        "/metrics",
        "/v1/versions/v1/report",
        "/v1/restaurants/r1/similar",
    ],
)
def test_it_serves_the_console_and_the_rest(client, path):
    assert client.get(path).status_code == 200


def test_the_health_check_passes(dockerfile, python, server):
    _, *arguments = json.loads(dockerfile["serving"]["HEALTHCHECK"].partition(" CMD ")[2])
    subprocess.run([python, *(one.replace(":8000/", f":{server.port}/") for one in arguments)], check=True)
