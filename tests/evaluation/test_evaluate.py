import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, recall_score, roc_auc_score
from typer.testing import CliRunner

import megusta
from megusta.commands import evaluate
from megusta_recommender.ranking.model import Model
from megusta_recommender.registry.home import Home
from megusta_training.evaluation.page import page as page_of
from tests.browser import browser, readable_text  # noqa: F401 (a fixture)

pytestmark = pytest.mark.slow

PAIR = ["user_id", "restaurant_id"]


@pytest.fixture(scope="module")
def tables(town):
    return pd.read_csv(town / "train" / "reviews.csv"), pd.read_csv(town / "test.csv")


def without_exploration(home):
    """The report scores the model's own lists, with no slots for little-known restaurants."""
    recommender = megusta.load(home)
    recommender.patch_settings(new_share=0, little_known_share=0)
    return recommender


def test_the_validation_report(town, first, tmp_path, browser):  # noqa: F811
    arguments = [town / "train", "--home", town / "home", "--out", tmp_path / "out"]
    result = CliRunner().invoke(evaluate.app, list(map(str, arguments)))
    assert result.exit_code == 0 and "before that refit" in result.output
    page, text = ((tmp_path / "out" / f"report.{kind}").read_text() for kind in ("html", "json"))
    report = json.loads(text)
    assert report["figures"] == pytest.approx(first.report.figures)  # the very model that was trained
    ndcg = {row["name"]: row["ndcg10"] for row in report["ranking"]}
    assert {"trending", "best rated", "without photos", "with shuffled photos"} < ndcg.keys()
    assert min(ndcg["v1"], ndcg["ALS"], ndcg["EASE"]) > ndcg["popular"] > ndcg["random"]
    assert report["samples"] and report["curves"]
    assert page.count("data:image/jpeg") == 24  # four lists of six
    assert not re.search(r'\bu\d+\b|<script|(src|href)="(?!data:)', re.sub(r'base64,[^"]*', "", page + text))

    short = {row.name: row.ndcg10 for row in first.report.ranking if row.role == "baseline"}
    assert max(short.values()) > 0.9 * max(ndcg["ALS"], ndcg["EASE"])  # the short report has a real rival
    totals = {each["title"]: sum(each["parts"].values()) for each in report["counts"]}
    scored = report["protocol"]["scored_reviews"]
    assert totals == {"Reviews in the data": report["data"]["reviews"], "Scored reviews": scored}
    assert all(count > 0 for each in report["counts"] for count in each["parts"].values())
    for kind in "users", "places", "city":
        assert sum(each["reviews"] for each in report["slices"] if each["kind"] == kind) == scored
    printed = readable_text(browser, page)
    assert printed.startswith(first.report.title) and str(town / "train") in printed
    every = printed.split("Every comparison")[1]
    assert all(f"{each['theirs']:.4f}" in every for each in report["comparisons"] if each["interval"])


def test_a_test_file_gets_the_figures_that_a_client_measures(town, town_home, tables):
    train, test = tables
    stray = test[:1].assign(restaurant_id="nowhere")
    # Without its photos DATA is not what was trained on, and no ablation is learned.
    report = megusta.evaluate(train, town / "home", test=pd.concat([train[:50], test, stray]))
    assert report.protocol.left_out == {"trained on": 50, "of an unknown restaurant": 1}
    assert any("is not what v1 was trained on" in note for note in report.notes)

    recommender = without_exploration(town_home)
    new = sorted(
        set(pd.read_csv(town / "train" / "restaurants.csv").restaurant_id) - set(train.restaurant_id)
    )
    likes = (
        test[(test.rating >= 4) & test.user_id.isin(train.user_id)].groupby("user_id").restaurant_id.agg(set)
    )
    gain, ndcg, recall, rank_auc = 1 / np.log2(np.arange(2, 12)), [], [], []
    for user_id, liked in likes.items():
        hits, among_new = (
            [item.restaurant_id in liked for item in recommender.recommend(user_id=user_id, **asked).items]
            for asked in ({"limit": 20}, {"limit": len(new), "among": new})
        )
        ndcg.append(hits[:10] @ gain / gain[: len(liked)].sum())
        recall.append(sum(hits) / len(liked))
        if any(among_new):
            rank_auc.append(roc_auc_score(among_new, -np.arange(len(new))))
    liked, scored = test.rating >= 4, recommender.score_pairs(test.user_id, test.restaurant_id)
    measured = {
        "ndcg10": np.mean(ndcg),
        "recall20": np.mean(recall),
        "rank_auc": np.mean(rank_auc),
        "auc": roc_auc_score(liked, scored.score),
        "log_loss": log_loss(liked, scored.score),
        "b_score": 2 / (1 / recall_score(liked, scored.like, average=None)).sum(),
    }
    assert {name: report.figures[name] for name in measured} == pytest.approx(measured, abs=1e-4)


def test_retrieval_finds_the_likes_that_a_list_of_every_candidate_holds(town_home, tables, monkeypatch):
    train, test = tables
    load = Model.load
    monkeypatch.setattr(Model, "load", lambda folder: replace(load(folder), candidates=30))  # of 150
    likes = test[(test.rating >= 4) & test.user_id.isin(train.user_id)].drop_duplicates(PAIR)
    likes = likes[~likes.set_index(PAIR).index.isin(train.set_index(PAIR).index)][-300:]
    report, recommender = megusta.evaluate(train, town_home, test=likes), without_exploration(town_home)
    found = [
        restaurant in [item.restaurant_id for item in recommender.recommend(user_id=user, limit=30).items]
        for user, restaurant in likes[PAIR].to_numpy()
    ]
    assert report.figures["retrieval_recall"] == pytest.approx(np.mean(found), abs=0.02)
    assert np.mean(found) < 0.9
    assert f"Retrieval finds {report.retrieval.found / len(likes):.1%}" in page_of(report)


def test_a_staged_version_and_todays_lists_are_compared(town_home, tables):
    train, test = tables
    shutil.copytree(town_home / "versions" / "v1", town_home / "versions" / "v2")
    oracle = test[(test.rating >= 4) & (test.user_id < "u4")][["user_id", "restaurant_id"]]
    report = megusta.evaluate(train, town_home, test=test, against=oracle, version="v2")
    found = {each.role: each for each in report.comparisons if each.figure == "ndcg10"}
    assert (found["version"].rival, found["version"].interval) == ("v1", (0, 0))
    assert found["against"].theirs == pytest.approx(1)
    assert found["against"].units < found["version"].units  # users with no list are not held against it
    assert report.headline.startswith("v2 is level with v1, and worse than today's system")
    assert Home(town_home).current_name() == "v1"
    assert report.recommendation.decision == "do not ship"
    beside = {row.role: (row.users, row.ndcg10) for row in report.ranking_on_covered}
    assert beside["model"] == (found["against"].units, found["against"].ours)
    assert {users for users, _ in beside.values()} == {found["against"].units}
    on_covered, on_all = re.findall(r'<figure class="bars">.*?</figure>', page_of(report), re.DOTALL)[:2]
    assert "s system" in on_covered and f"{found['against'].ours:.3f}" in on_covered
    assert "s system" not in on_all


def test_an_erased_user_is_not_shown(town_home, tables):
    train, test = tables
    likes = test[(test.rating >= 4) & test.user_id.isin(train.user_id)][:2]
    megusta.load(town_home).erase_user(likes.user_id.iloc[0])
    assert len(megusta.evaluate(train, town_home, test=likes).samples) == likes.user_id.nunique() - 1


def test_refusals(town, first, tables, tmp_path):
    train, test = tables
    with pytest.raises(megusta.MegustaError, match="No review of the test file can be scored: 9 trained on"):
        megusta.evaluate(train, town / "home", test=train[:9])
    with pytest.raises(megusta.MegustaError, match="lists no known restaurant"):
        megusta.evaluate(train, town / "home", test=test, against=test.assign(restaurant_id="nowhere"))
    with pytest.raises(megusta.MegustaError, match="There is no model"):
        megusta.evaluate(train, tmp_path / "nowhere")
