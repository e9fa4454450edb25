import json

import pandas as pd
import pytest
from typer.testing import CliRunner

import megusta
from megusta.commands import train
from megusta_recommender.registry.home import Home
from megusta_training.evaluation import gate
from tests.browser import browser, readable_text  # noqa: F401 (a fixture)


@pytest.mark.slow
def test_a_first_version_is_promoted_with_its_facts_and_report(town, first):
    assert (first.version, first.promoted, first.refusals) == ("v1", True, [])
    facts = Home(town / "home").current().facts
    reviews = len(pd.read_csv(town / "train" / "reviews.csv"))
    assert (facts["reviews"], facts["restaurants"], facts["photos"]) == (reviews, 150, 190)
    assert facts["validation"]["ndcg10"] == round(first.report.figures["ndcg10"], 4)
    assert first.report.headline.encode() in megusta.load(town / "home").report("v1")
    assert first.report.samples == []  # the console serves it after an erasure too


@pytest.mark.slow
def test_worse_settings_are_refused(town, town_home, quick):
    blind = ["ratings", "cuisine", "distance", "chain", "photos"]
    outcome = megusta.train(town / "train", town_home, without_signals=blind, **quick)
    assert not outcome.promoted and Home(town_home).current_name() == "v1"
    assert any("is worse than v1's settings" in refusal for refusal in outcome.refusals)
    assert outcome.report.recommendation.objections == outcome.refusals


@pytest.mark.slow
def test_a_truncated_export_is_staged_with_exit_code_3_and_can_be_promoted(
    town,
    town_home,
    tmp_path,
    caplog,
    browser,  # noqa: F811
):
    visits = pd.read_csv(town / "train" / "reviews.csv")[:40].drop(columns="rating")
    visits.to_csv(tmp_path / "reviews.csv", index=False)
    (tmp_path / "quick.toml").write_text("folds = 2\n[network]\nepochs = 1\nid_dropout = [1.0]")
    arguments = [tmp_path / "reviews.csv", "--home", town_home, "--config", tmp_path / "quick.toml"]
    with caplog.at_level("INFO", "megusta"):
        assert CliRunner().invoke(train.app, list(map(str, arguments))).exit_code == 3
    for told in (
        "The reviews fell",
        "The photos fell",
        "user ids with reviews",
        "no like score",
        f"promote v2 --home {town_home}",
    ):
        assert told in caplog.text
    home = Home(town_home)
    assert [each.state for each in home.summaries()] == ["staged", "current"]
    assert json.loads((home.folder("v2") / "report.json").read_text())["likes"] == []
    page = readable_text(browser, megusta.load(town_home).report("v2").decode())
    assert (
        page.startswith("Do not ship v2\n\nThe promotion gate refused it.")
        and "The reviews fell" in page[:200]
    )
    assert home.version("v2").facts["verdict"] == "The gate refused v2"
    home.promote("v2")
    later = megusta.evaluate(
        tmp_path / "reviews.csv", town_home, test=pd.read_csv(town / "train" / "reviews.csv")
    )
    assert later.recommendation.decision == "do not ship" and "promoted by hand" in later.summary()
    assert megusta.load(town_home).catch_up()["version"] == "v2"


@pytest.mark.parametrize(
    ("after", "use_photos", "told"),
    [
        ((900, 90, 9), True, []),
        ((5000, 500, 50), True, []),
        ((899, 100, 10), True, ["The reviews fell by more than a tenth, from 1,000 in v1 to 899."]),
        ((1000, 89, 10), True, ["restaurants fell"]),
        ((1000, 100, 0), False, ["to 0, as this training was told to leave them out"]),
    ],
)
def test_falls_of_more_than_a_tenth(after, use_photos, told):
    counts = (dict(zip(gate.COUNTS, each, strict=True)) for each in ((1000, 100, 10), after))
    for part, fall in zip(told, gate.count_drops("v1", *counts, use_photos), strict=True):
        assert part in fall
