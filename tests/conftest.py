"""What every area's tests share, and how `make test` spreads the areas over its processes."""

import os

# The tests expect the CPU's answers. `megusta check-gpu` compares a GPU's with those.
os.environ["CUDA_VISIBLE_DEVICES"] = ""
if "PYTEST_XDIST_WORKER" in os.environ:
    # Before NumPy loads. These pools spin while they wait, on cores that the other workers need.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import gc
import shutil
from glob import glob
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

import megusta
from megusta_recommender.core import kernels
from megusta_training.sample_city import write_sample_city

# With Keras loaded there are a million objects, and collecting as often as usual takes a tenth of the time.
gc.set_threshold(100_000)

# With no credentials to find, no test can reach a developer's own buckets.
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update(
    dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"), os.devnull),
    AWS_EC2_METADATA_DISABLED="true",
)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# So that no worker is left alone with a long area at the end. The first two start together, and
# only the first of them needs `trained_home`, so neither waits while it is trained.
SLOWEST_FIRST = [
    "model",
    "evaluation",
    "photos",
    "recommender",
    "service",
    "install",
    "bucket",
    "experiments",
    "vision",
    "search",
    "docs",
]

# The default encoders take 330 MB in each version. Tests that are not about them go without.
LIGHT = {"encoder": "resnet50", "search": {"meaning": False}}
# Keras takes seconds to trace a fit. Tests that are not about the networks keep their linear starting point.
LINEAR = {"folds": 2, "network": {"epochs": 0, "id_dropout": [1.0], "photo_dropout": [1.0]}}

# These train a model, load a pretrained CNN, start a Ray cluster or install packages.
SLOW_FIXTURES = {
    "trained_home",
    "first",
    "done",
    "tuned",
    "encoder",
    "nodes",
    "serving_environment",
    "searchable_home",
    "minio",
}


def pytest_itemcollected(item):
    """Marks a test as slow if it uses a slow fixture, even through another. `make quick` leaves it out."""
    if SLOW_FIXTURES.intersection(item.fixturenames):
        item.add_marker(pytest.mark.slow)


def area_of(test):
    return test.path.relative_to(Path(__file__).parent).parts[0]


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """One worker runs all of an area, so its fixtures are built once."""
    rank = {area: number for number, area in enumerate(SLOWEST_FIRST)}
    items.sort(key=lambda test: (rank.get(area_of(test), len(rank)), area_of(test)))
    for test in items:
        test.add_marker(pytest.mark.xdist_group(area_of(test)))


def pytest_collection_finish():
    """Spares the garbage collector the libraries' objects, which live to the end anyway."""
    gc.freeze()


def missing(reason):
    """Skips a test that lacks something on this machine, but in CI fails it."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def copy_home(home, copy):
    """Copies a HOME. Weights are most of it and never change, so they are linked."""

    def copy_file(source, target):
        (os.link if Path(source).name == "encoder.bin" else shutil.copy2)(source, target)

    return shutil.copytree(home, copy, copy_function=copy_file)


@pytest.fixture(scope="session", autouse=True)
def kernels_compiled(worker_id):
    """Workers compile from both ends of the list, and find the other half in Numba's cache."""
    if worker_id != "master":
        for kernel in kernels.KERNELS[:: -1 if int(worker_id[2:]) % 2 else 1]:
            kernel.compile()


@pytest.fixture(scope="session")
def made_once(tmp_path_factory, worker_id):
    """The folder that `make(folder)` fills, in whichever worker asks first."""
    own = tmp_path_factory.getbasetemp()
    shared = own if worker_id == "master" else own.parent

    def made_once(name, make):
        folder, done = shared / name, shared / f"{name}.done"
        with FileLock(shared / f"{name}.lock"):
            if not done.exists():
                make(folder)
                done.touch()
        return folder

    return made_once


@pytest.fixture(scope="session")
def city(made_once):
    """The sample city with its reviews alone, as a DATA folder. Do not change it."""
    return made_once("city", lambda folder: write_sample_city(folder, orders=0))


@pytest.fixture(scope="session")
def city_with_orders(made_once):
    """The whole sample city, with its orders, events and habits.json. Do not change it."""
    return made_once("city_with_orders", write_sample_city)


@pytest.fixture(scope="session")
def trained_home(city, made_once, tmp_path_factory):
    """Trained once on the sample city with `LIGHT`, or named by MEGUSTA_TEST_HOME. Do not change it."""
    ready = os.environ.get("MEGUSTA_TEST_HOME") or made_once(
        "home", lambda home: megusta.train(city, home, **LIGHT)
    )
    # A copy each: the journal that comes and goes with one worker's reading would trip another's copying.
    return shutil.copytree(ready, tmp_path_factory.mktemp("trained") / "home")


@pytest.fixture
def home(trained_home, tmp_path):
    """A private copy of the trained HOME."""
    return copy_home(trained_home, tmp_path / "home")


@pytest.fixture(scope="session")
def program():
    """The path of a program that pip cannot install."""

    def program(name, also_in=""):
        folders = [*os.get_exec_path(), *sorted(glob(also_in), reverse=True)]  # noqa: PTH207
        found = shutil.which(name, path=os.pathsep.join(folders))
        if not found:
            missing(f"{name} is not installed, or not on PATH")
        return found

    return program
