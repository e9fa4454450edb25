import io
import re
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import megusta
from megusta import MegustaError
from megusta_embeddings.files import photo_files
from megusta_training.inspection import occlusion
from megusta_training.inspection.comparison import NetworkPair, compare_channels
from megusta_training.inspection.report import write_page
from megusta_training.inspection.settings import InspectSettings
from megusta_training.pixels.pictures import as_pixels
from tests.browser import browser, readable_text  # noqa: F401 (a fixture)
from tests.search.conftest import searchable_home, town_data  # noqa: F401 (fixtures)

SETTINGS = InspectSettings(layers=["copies"], size=32, steps=40)


def is_upright(picture):
    grey = as_pixels(picture)[0].mean(axis=2)
    return np.abs(np.diff(grey, axis=1)).mean() > np.abs(np.diff(grey, axis=0)).mean()


def findings_of(before, after, folder):
    return compare_channels(
        NetworkPair(before, after, ["edges", "copies"], photo_files(folder), "<i>story</i>"), SETTINGS
    )


@pytest.mark.slow
def test_an_unchanged_network_measures_as_unchanged(small_cnn, striped, tmp_path):
    findings = findings_of(small_cnn(), small_cnn(), striped)
    upright, level, dead = findings.channels
    for channel, expected in ((upright, True), (level, False)):
        for view in channel.views:
            assert view.beats_photos
            assert [is_upright(each) for each in (view.picture, *view.photos)] == [expected] * 4
        assert channel.change.similarity == pytest.approx(1) and channel.change.gram_distance == 0
    assert upright.noise.gram_distance > 0
    assert dead.stayed_grey and dead.change is None
    assert write_page(tmp_path / "page.html", "<b>", findings) == "Fine-tuning left these channels unchanged"
    page = (tmp_path / "page.html").read_text()
    assert "channel 1<" in page and "channel 2<" not in page
    assert "<i>" not in page and "inspection of &lt;b&gt;" in page


@pytest.mark.slow
@pytest.mark.both_backends
def test_the_channel_that_changed_is_found(small_cnn, striped):
    after = small_cnn()
    after.get_layer("copies_conv").set_weights([np.eye(3)[None, None][..., [0, 0, 2]]])
    findings = findings_of(small_cnn(), after, striped)
    changed, kept = findings.by_change
    assert (changed.number, kept.number) == (1, 0)
    assert [is_upright(view.picture) for view in changed.views] == [False, True]
    assert changed.change.gram_distance > kept.noise.gram_distance
    assert findings.headline == "Fine-tuning changed 1 of 2 channels beyond noise"


@pytest.mark.slow
def test_a_folder_is_fine_tuned_and_reported(run, small_cnn, striped, tmp_path, browser):  # noqa: F811
    options = [
        "--blocks",
        1,
        "--epochs",
        1,
        "--size",
        32,
        "--steps",
        10,
        "--out",
        tmp_path / "new" / "a.html",
    ]
    run("inspect", striped, *options)
    page = (tmp_path / "new" / "a.html").read_text()
    assert (
        "on 2 classes" in page and "Most changed" in page and "Least changed" in readable_text(browser, page)
    )
    assert all(source.startswith("data:image/") for source in re.findall(r'(?:src|href)="([^"]*)', page))


@pytest.mark.slow
def test_a_version_with_a_heat_map(run, searchable_home, photo, tmp_path, monkeypatch):  # noqa: F811
    home = searchable_home
    monkeypatch.setattr(occlusion, "CELLS", 3)
    with closing(megusta.load(home)) as recommender:
        user = recommender.some_users().user_ids[0]
        restaurant = recommender.recommend(user_id=user).items[3]
        request = {"user_id": user, "restaurant_ids": [restaurant.restaurant_id], "photo": photo.read_bytes()}
        served = recommender.scores(**request).items[0].score
    question = ["--user", user, "--photo", photo, "--restaurant", restaurant.restaurant_id]
    drawing = ["--layer", "block0_neurons", "--channel", 5, "--size", 32, "--steps", 10]
    said = run("inspect", "--home", home, *question, *drawing, "--out", tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text()
    assert "not fine-tuned" in said and "block0_neurons, channel 5" in page
    assert f"has a score of {served:.3f}" in page
    with pytest.raises(MegustaError, match="no reviews by user 'nobody'"):
        run("inspect", "--home", home, "--user", "nobody", "--photo", photo, "--out", tmp_path / "a.html")


def test_heat_is_where_the_score_comes_from():
    class LikesRedAndDislikesBlue:
        def recommend(self, **_):
            return SimpleNamespace(personalized=True)

        def restaurant(self, *_):
            return SimpleNamespace(name="Casa")

        def scores(self, photo, **_):
            colours = np.asarray(Image.open(io.BytesIO(photo))) == 255
            return SimpleNamespace(
                items=[SimpleNamespace(score=colours[..., 0].mean() - colours[..., 2].mean())]
            )

    photo = Image.new("RGB", (200, 100), "grey")
    photo.paste("red", (160, 10, 180, 20))
    photo.paste("blue", (0, 70, 20, 80))
    drops = occlusion.heat_map(LikesRedAndDislikesBlue(), "v1", "ana", "casa", photo).drops
    assert divmod(drops.argmax(), 10) == (1, 8) and divmod(drops.argmin(), 10) == (7, 0)
    assert drops.max() == pytest.approx(0.01) == -drops.min()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "either a FOLDER"),
        ("striped --home home", "either a FOLDER"),
        ("--home nowhere", "no model in"),
        ("--home home --user ana", "both --user and --photo"),
        ("--home home --epochs 2", "go with a FOLDER"),
        ("striped --user ana", "go with --home"),
        ("striped --layer nope", "no layer 'nope'.*edges"),
        ("striped --channel 3", "are 0 to 2"),
        ("striped --out flower.png", r"ends in \.html"),
        ("striped --out striped/a.html", "must be outside"),
        ("striped/level", "two subfolders"),
    ],
)
def test_a_refusal_names_its_cause(run, small_cnn, striped, monkeypatch, arguments, message):
    monkeypatch.chdir(striped.parent)
    with pytest.raises(MegustaError, match=message):
        run("inspect", *arguments.split())
    assert [path.name for path in striped.parent.iterdir()] == ["striped"]
