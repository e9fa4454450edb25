"""`check` and `recommend`, as a user runs them."""

import csv
import json
import subprocess
import sys
from contextlib import closing

import pyarrow.parquet as pq
import pytest

import megusta
from megusta_recommender.api.export import write_lists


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


@pytest.mark.slow
def test_recommend_gives_the_recommenders_own_lists(home, tmp_path):
    assert run("recommend", "--home", home, "--limit", 3, "--out", tmp_path / "all.parquet").returncode == 0
    rows = pq.read_table(tmp_path / "all.parquet").to_pylist()
    with closing(megusta.load(home)) as recommender:
        lists = {
            user: [item.restaurant_id for item in reply.items] for user, reply in recommender.recommend_all(3)
        }
    assert [(row["user_id"], row["rank"], row["restaurant_id"]) for row in rows] == [
        (user, rank, restaurant)
        for user, restaurants in lists.items()
        for rank, restaurant in enumerate(restaurants, 1)
    ]
    user = rows[0]["user_id"]
    shown = run("recommend", "--home", home, "--user", user, "--limit", 3).stdout.splitlines()[1:]
    assert [line.split()[3] for line in shown] == lists[user]


@pytest.mark.slow
def test_recommend_writes_one_users_list_and_warns_of_a_stranger(home, tmp_path):
    written = run("recommend", "--home", home, "--user", "nobody", "--out", tmp_path / "one.parquet")
    assert "Nothing is known of 'nobody'" in written.stderr
    assert pq.read_table(tmp_path / "one.parquet")["user_id"].to_pylist() == ["nobody"] * 10


@pytest.fixture
def recommender(home):
    with closing(megusta.load(home)) as opened:
        yield opened


def test_a_csv_holds_the_figures_that_recommend_gives(recommender, tmp_path):
    users = [*recommender.some_users().user_ids[:3], "a stranger"]
    write_lists(recommender.batches(1000, users), tmp_path / "lists.csv")
    rows = csv.DictReader((tmp_path / "lists.csv").read_text().splitlines())
    replies = [recommender.recommend(user_id=user, limit=1000) for user in users]
    items = [(reply, item) for reply in replies for item in reply.items]
    for row, (reply, item) in zip(rows, items, strict=True):
        assert (row["name"], row["like"], row["personalized"]) == (
            item.name,
            str(item.like),
            str(reply.personalized),
        )
        assert (float(row["score"]), float(row["relevance"])) == pytest.approx(
            (item.score, item.relevance), rel=1e-4
        )


@pytest.mark.parametrize("name", ["=1+1", "+SUM(A1)", "-2+3", "@SUM(A1)", "\t=1+1"])
def test_a_formula_stays_text(recommender, tmp_path, name):
    recommender.put_restaurant("-5ivH_c", name=name)
    write_lists(recommender.batches(1, ["@ana"], among=["-5ivH_c"]), tmp_path / "lists.csv")
    (row,) = csv.DictReader((tmp_path / "lists.csv").read_text().splitlines())
    assert (row["user_id"], row["restaurant_id"], row["name"]) == ("'@ana", "-5ivH_c", f"'{name}")
    write_lists(recommender.batches(1, ["@ana"], among=["-5ivH_c"]), tmp_path / "lists.parquet")
    assert pq.read_table(tmp_path / "lists.parquet")["name"].to_pylist() == [name]


def test_an_interrupted_export_leaves_the_last_one(recommender, tmp_path):
    def interrupted():
        yield from recommender.batches(1, ["ana"])
        raise KeyboardInterrupt

    (folder := tmp_path / "lists").mkdir()
    (file := folder / "lists.csv").write_text("last week's")
    with pytest.raises(KeyboardInterrupt):
        write_lists(interrupted(), file)
    assert [path.read_text() for path in folder.iterdir()] == ["last week's"]
