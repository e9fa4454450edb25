"""`check` and `recommend`, as a user runs them."""

import csv
import json
import subprocess
import sys
from contextlib import closing

import pyarrow.parquet as pq
import pytest

import megusta
from megusta_recommender.lists import write_lists
from megusta_recommender.replies import Item, Items


def run(*arguments):
    command = [sys.executable, "-X", "importtime", "-c", "from megusta.cli import main; main()"]
    return subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)


def test_check_asks_for_the_threshold_and_then_counts(tmp_path):
    (file := tmp_path / "export.csv").write_text("Who,placeID,rating\na,r,0\nb,r,2\nb,s,1\n")
    refused = run("check", file, "--column", "user_id=Who")
    assert refused.returncode == 1
    assert "--like-from" in refused.stderr
    assert "Traceback" not in refused.stderr

    checked = run("check", file, "--column", "user_id=Who", "--like-from", "2", "--json")
    counts = {"reviews": 3, "users": 2, "restaurants": 2, "photos": 0, "likes": 1}
    assert counts.items() <= json.loads(checked.stdout).items()
    assert "tensorflow" not in checked.stderr

    said = run("check", file, "--column", "user_id=Who", "--like-from", "2").stdout
    for part in "'Who' as user_id", "0 to 2, a like from 2", "Training will take", "Dates: 100%":
        assert part in said


def test_recommend_gives_the_recommenders_own_lists(home, tmp_path):
    assert run("recommend", "--home", home, "--limit", 3, "--out", tmp_path / "all.parquet").returncode == 0
    rows = pq.read_table(tmp_path / "all.parquet").to_pylist()
    with closing(megusta.load(home)) as recommender:
        lists = {
            user: [item.restaurant_id for item in reply.items] for user, reply in recommender.recommend_all(3)
        }
    assert [(row["user_id"], row["rank"], row["restaurant_id"]) for row in rows] == [
        (user, rank, place) for user, places in lists.items() for rank, place in enumerate(places, 1)
    ]
    user = rows[0]["user_id"]
    shown = run("recommend", "--home", home, "--user", user, "--limit", 3).stdout.splitlines()[1:]
    assert [line.split()[3] for line in shown] == lists[user]


def listing(name):
    item = Item(restaurant_id="-5ivH_c", name=name, score=None, like=None, relevance=0.5)
    return "@ana", Items(version="v1", personalized=True, items=[item])


@pytest.mark.parametrize("name", ["=1+1", "+SUM(A1)", "-2+3", "@SUM(A1)", "\t=1+1"])
def test_a_formula_stays_text(tmp_path, name):
    write_lists([listing(name)], tmp_path / "lists.csv")
    (row,) = csv.DictReader((tmp_path / "lists.csv").read_text().splitlines())
    assert (row["user_id"], row["restaurant_id"], row["name"]) == ("'@ana", "-5ivH_c", f"'{name}")
    write_lists([listing(name)], tmp_path / "lists.parquet")
    assert pq.read_table(tmp_path / "lists.parquet")["name"].to_pylist() == [name]


def test_an_interrupted_export_leaves_the_last_one(tmp_path):
    def interrupted():
        yield listing("Sol")
        raise KeyboardInterrupt

    (file := tmp_path / "lists.csv").write_text("last week's")
    with pytest.raises(KeyboardInterrupt):
        write_lists(interrupted(), file)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["last week's"]
