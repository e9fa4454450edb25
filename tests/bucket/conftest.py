import json
import secrets
import shutil
from contextlib import ExitStack, closing
from functools import cache

import botocore.session
import pytest

import megusta
from megusta_common.files import cache_folder
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.locations import local_folder, open_home
from megusta_recommender.registry.moving import move_home
from megusta_recommender.registry.version_folders import seal
from tests.bucket.minio import MinIO, Prefix, new_bucket
from tests.conftest import LIGHT, LINEAR, copy_home
from tests.recommender.conftest import eventually, picture, postgresql  # noqa: F401 (fixtures)
from tests.service.conftest import connect  # noqa: F401 (a fixture)


@pytest.fixture(scope="package")
def minio(program, pytestconfig, tmp_path_factory):
    also_in = str(pytestconfig.rootpath / ".venv-minio" / "bin")
    server = MinIO(program("minio", also_in), tmp_path_factory.mktemp("minio"))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in server.environment.items():
            patch.setenv(name, value)
        # Each new session would parse the description of S3 again.
        patch.setattr(botocore.session, "create_loader", cache(botocore.session.create_loader))
        server.start()
        try:
            server.client = new_bucket()
            yield server
        finally:
            server.stop()


@pytest.fixture
def prefix(minio, monkeypatch):
    monkeypatch.setattr("megusta_recommender.registry.s3.follower.POLL_SECONDS", 0.2)
    return Prefix(minio.client, f"team/{secrets.token_hex(4)}")


@pytest.fixture
def database(postgresql):  # noqa: F811
    return postgresql.emptied("first")


@pytest.fixture(scope="package")
def town(tmp_path_factory):
    sizes = {"users": 120, "restaurants": 30, "reviews": 1200, "orders": 0, "photos": 16}
    return megusta.write_sample_city(tmp_path_factory.mktemp("town"), **sizes)


@pytest.fixture(scope="package")
def trained_home(town, tmp_path_factory):
    """Smaller than the shared one, as each test uploads it."""
    megusta.train(town, home := tmp_path_factory.mktemp("town-home"), **LIGHT, **LINEAR)
    return home


@pytest.fixture
def home(request, trained_home, tmp_path):
    """Its version is without the encoder, which is most of its bytes, unless the test uploads a picture."""
    home = copy_home(trained_home, tmp_path / "home")
    if "picture" not in request.fixturenames:
        shutil.rmtree((version := home / "versions" / "v1") / "encoder")
        (version / "checksums.json").unlink()
        seal(version)
    return home


class Machine:
    """Has a disk of its own, which is empty at first, and knows only the bucket's URL and the database's."""

    def __init__(self, disk, url, database, stack):
        self.url, self.database, self._stack = url, database, stack
        self.environment = {"XDG_CACHE_HOME": str(disk), "MEGUSTA_DATABASE": database}
        (disk / "megusta").mkdir(parents=True)
        (disk / "megusta" / "encoders").symlink_to(cache_folder() / "encoders")  # saves exporting them
        self.cache = self.run(local_folder, url)

    def run(self, function, *arguments, **keywords):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("XDG_CACHE_HOME", self.environment["XDG_CACHE_HOME"])
            return function(*arguments, **keywords)

    def home(self):
        return self.run(open_home, self.url, self.database)

    def load(self):
        return self._stack.enter_context(closing(self.run(megusta.load, self.url, database=self.database)))


@pytest.fixture
def machine(prefix, database, tmp_path):
    """Makes one more machine."""
    with ExitStack() as stack:
        yield lambda url=prefix.url, database=database: Machine(
            tmp_path / secrets.token_hex(4), url, database, stack
        )


@pytest.fixture
def trainer(machine, home, database):
    """The machine that has moved a trained HOME into the bucket."""
    move_home(Home(home, database), (trainer := machine()).home())
    return trainer


def republish(home, promote=True):
    """Makes a new version out of the current one's files, in place of a training."""
    with home.new_version() as folder:
        source, unsealed = home.folder(home.current_name()), shutil.ignore_patterns("checksums.json")
        shutil.copytree(source, folder, dirs_exist_ok=True, ignore=unsealed)
        (folder / "report.html").write_text(f"The report on {folder.name}")
    if promote:
        home.promote(folder.name)
    return folder.name


def key_of(home, name, path):
    return "files/" + json.loads((home.folder(name) / "checksums.json").read_text())[path]
