import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, recall_score, roc_auc_score
from typer.testing import CliRunner

import megusta
from megusta.commands import evaluate
from megusta_recommender.registry.home import Home

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def tables(town):
    return pd.read_csv(town / "train" / "reviews.csv"), pd.read_csv(town / "test.csv")


def test_the_validation_report(town, first, tmp_path):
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


def test_a_test_file_gets_the_figures_that_a_client_measures(town, first, tables):
    train, test = tables
    stray = test[:1].assign(restaurant_id="nowhere")
    # Without its photos DATA is not what was trained on, and no ablation is learned.
    report = megusta.evaluate(train, town / "home", test=pd.concat([train[:50], test, stray]))
    assert report.protocol.left_out == {"trained on": 50, "of an unknown restaurant": 1}
    assert any("is not what v1 was trained on" in note for note in report.notes)

    recommender = megusta.load(town / "home")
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
