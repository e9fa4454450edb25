import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from megusta_common.errors import Conflict, DamagedVersion, NotFound
from megusta_embeddings.cache import embed_photos
from megusta_recommender.api.recommender import Recommender
from megusta_recommender.registry.backup import back_up
from megusta_recommender.registry.home import Home


def damage(home, name):
    file = home / "versions" / name / "reviews" / "rating.npy"
    content = file.read_bytes()
    file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


def test_promotion_and_rollback_under_load_fail_no_request(worker, home, republish, places):
    worker.feedback(events=[{"user_id": "newcomer", "restaurant_id": places[0], "rating": 5}])
    expected, done = worker.recommend(user_id="newcomer").items, threading.Event()
    republish(promote=False)

    def ask():
        while not done.wait(0.001):
            assert worker.recommend(user_id="newcomer").items == expected

    def served(name):
        return any(done.wait(0.01) or worker.catch_up()["version"] == name for _ in range(3000))

    with ThreadPoolExecutor(3) as pool:
        askers = [pool.submit(ask) for _ in range(3)]
        try:
            for _ in range(2):
                Home(home).promote("v2")
                assert served("v2")
                assert Home(home).rollback() == "v1"
                assert served("v1")
        finally:
            done.set()
        for asker in askers:
            asker.result()
    with pytest.raises(Conflict, match="roll back"):
        Home(home).rollback()


def test_a_staged_version_answers_those_who_name_it(worker, republish, places, ids):
    staged = republish(promote=False)
    assert (worker.recommend().version, worker.recommend(version=staged).version) == ("v1", "v2")
    worker.delete_restaurant(places[0])
    assert places[0] not in ids(worker.recommend(version=staged, limit=1000))
    assert [(item.name, item.state) for item in worker.versions().items] == [
        ("v2", "staged"),
        ("v1", "current"),
    ]
    with pytest.raises(NotFound, match="v1, v2"):
        worker.recommend(version="../v1")


def test_a_damaged_version_is_refused_while_the_old_one_serves(worker, home, republish):
    damage(home, republish())
    assert worker.recommend().version == "v1"
    with closing(Recommender.open(home)) as starting:
        assert starting.catch_up()["version"] == "v1"
    for use in Home(home).promote, lambda name: worker.recommend(version=name):
        with pytest.raises(DamagedVersion, match=r"rating\.npy"):
            use("v2")

    damage(home, "v2")  # flips the bit back
    Home(home).promote("v2")
    assert worker.catch_up()["version"] == "v2"


def test_a_newer_format_is_refused(home):
    (home / "versions" / "v1" / "version.json").write_text(json.dumps({"format": 99}))
    opened = Home(home)
    for use in partial(Recommender.open, home), opened.prune, partial(back_up, opened, home.with_name("tar")):
        with pytest.raises(DamagedVersion, match=r"format 99.*newer.*Upgrade"):
            use()
    assert any(opened.photos.thumbnails.digests()) and opened.summaries()[0].state == "newer format"


def test_an_empty_home_says_what_to_do(tmp_path):
    with pytest.raises(NotFound, match="megusta train"):
        Recommender.open(tmp_path)
    assert not list(tmp_path.iterdir())


def test_one_training_at_a_time_and_only_a_finished_one_counts(tmp_path):
    home = Home(tmp_path)
    (tmp_path / "unfinished" / "v1").mkdir(parents=True)  # as a kill leaves it
    with pytest.raises(ZeroDivisionError), home.training_lock(), home.new_version():
        with pytest.raises(Conflict, match="Another training"), Home(tmp_path).training_lock():
            pass
        raise ZeroDivisionError
    assert home.names() == [] and not list(tmp_path.glob("unfinished/*"))


def test_a_training_in_another_process_keeps_this_one_out_until_it_is_killed(worker, home, republish):
    script = (
        "import sys, time; from megusta_recommender.registry.home import Home\n"
        "with Home(sys.argv[1]).new_version() as folder:\n"
        "    (folder / 'half').touch(); print(flush=True); time.sleep(300)"
    )
    with subprocess.Popen([sys.executable, "-c", script, home], stdout=subprocess.PIPE) as training:
        try:
            training.stdout.readline()
            for meddle in republish, Home(home).prune:
                with pytest.raises(Conflict, match="Another training"):
                    meddle()
            assert (home / "unfinished" / "v2" / "half").exists()
        finally:
            training.kill()
    assert republish() == worker.catch_up()["version"] == "v2" and not list(home.rglob("half"))


def test_pruning_spares_the_loaded_and_the_rollback_target(worker, home, republish):
    for promote in True, True, True, False, False:
        republish(promote)
    assert Home(home).prune(keep=1) == ["v2", "v5"]  # the worker has not been asked since v1
    assert worker.catch_up()["version"] == "v4"
    assert Home(home).prune(keep=1) == ["v1"]
    assert Home(home).names() == ["v3", "v4", "v6"]
    item = next(item for item in worker.recommend().items if item.photo_id)
    assert worker.thumbnail(item.restaurant_id, item.photo_id)


def test_pruning_removes_a_vector_that_only_a_killed_training_knew_of(home, picture, tmp_path):
    opened, photo = Home(home), tmp_path / "photo.jpg"
    photo.write_bytes(picture(1))
    needed = opened.photos.digests()
    embed_photos([photo], opened.current().encoder, opened.vector_cache)
    assert opened.photos.digests() > needed
    opened.prune()
    assert opened.photos.digests() == needed


def test_one_answer_verifies_what_it_reads_and_a_server_everything(home, picture):
    weights = home / "versions" / "v1" / "encoder" / "encoder.bin"
    weights.unlink()  # it is a link
    weights.write_bytes(b"damaged")
    with pytest.raises(DamagedVersion, match=r"encoder\.bin"):
        Recommender.open(home)
    with closing(Recommender.open(home, verify_encoders_on_use=True)) as recommender:
        assert recommender.recommend(user_id="u1").personalized
        with pytest.raises(DamagedVersion, match=r"encoder\.bin"):
            recommender.search(picture(1))
    damage(home, "v1")
    with pytest.raises(DamagedVersion, match=r"rating\.npy"):
        Recommender.open(home, verify_encoders_on_use=True)


def test_the_commands(home, republish):
    def megusta(*arguments):
        command = [Path(sys.executable).with_name("megusta"), *arguments, "--home", home]
        return subprocess.run(command, capture_output=True, text=True)

    assert megusta("promote", republish(promote=False)).returncode == 0
    lines = megusta("versions").stdout.splitlines()
    assert [(line.split()[0], line.split()[-1]) for line in lines] == [("v2", "current"), ("v1", "target")]
    assert "v1" in megusta("rollback").stdout
    refused = megusta("promote", "v9")
    assert refused.returncode == 1 and "v9" in refused.stderr and "Traceback" not in refused.stderr
