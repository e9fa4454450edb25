import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from megusta import MegustaError
from megusta_training.pixels.features import ops
from megusta_training.pixels.pictures import as_pixels
from megusta_training.style_transfer import transfer
from megusta_training.style_transfer.loss import Objective, vgg
from megusta_training.style_transfer.recogniser import FOLDS, Paintings, pick_iteration


@pytest.fixture(scope="module")
def network():
    return vgg()


@pytest.fixture
def style(striped):
    return striped / "upright" / "0.png"


def pixels(path):
    return as_pixels(Image.open(path).convert("RGB"))[0]


def colourfulness(picture):
    return picture.std(axis=2).mean()


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", ["lbfgs", "adam"])
@pytest.mark.both_backends
def test_painting_nears_the_style_and_keeps_the_content(network, photo, style, optimizer):
    content, painting = Image.open(photo), Image.open(style).convert("RGB")
    result = transfer.optimise(Objective(network, content, painting), content, optimizer, iterations=12)

    def error(objective, picture):
        return objective.loss(content.size)(as_pixels(picture.resize(content.size)))

    in_style, in_content = Objective(network, None, painting), Objective(network, content, None)
    assert error(in_style, result) < error(in_style, content) / 2
    assert error(in_content, result) < error(in_content, painting)


@pytest.mark.slow
def test_strength_scales_the_style_alone(network, photo, style):
    content, painting = Image.open(photo), Image.open(style).convert("RGB")
    none, one, three = (
        float(Objective(network, content, painting, strength).loss(content.size)(as_pixels(content)))
        for strength in (0, 1, 3)
    )
    assert one > none and three - none == pytest.approx(3 * (one - none), rel=1e-4)


@pytest.mark.parametrize("optimizer", ["lbfgs", "adam"])
def test_the_default_goes_coarse_to_fine_and_stops_once_settled(photo, optimizer):
    target = Image.open(photo).resize((144, 96))

    class Copy:
        def loss(self, size):
            return lambda pixels: ops.mean(ops.square(pixels - as_pixels(target.resize(size))))

    frames = []
    result = transfer.optimise(
        Copy(), Image.new("RGB", target.size, "grey"), optimizer, on_frame=frames.append
    )
    assert (frames[1].picture.size, frames[-1].picture.size) == ((72, 48), (144, 96))
    assert frames[-1].iteration < transfer.MOST_ITERATIONS / 2
    assert np.abs(as_pixels(result) - as_pixels(target)).mean() < 2 / 255


@pytest.mark.slow
def test_a_folder_keeps_its_layout_and_its_colours(run, photo, style, tmp_path):
    (tmp_path / "in" / "deep").mkdir(parents=True)
    shutil.copy(photo, tmp_path / "in" / "deep" / "a.png")
    shutil.copy(photo, tmp_path / "in" / "download")
    (tmp_path / "in" / "broken.jpg").write_text("junk")
    out = tmp_path / "out"
    run("stylize", tmp_path / "in", style, "--out", out, "--iterations", 6, "--keep-colours", "--strip")
    written = {str(path.relative_to(out)) for path in out.rglob("*") if path.is_file()}
    assert written == {"deep/a.png", "deep/a.strip.jpg", "download.jpg", "download.strip.jpg"}
    result, original = pixels(out / "deep" / "a.png"), pixels(photo)
    assert np.abs(result - original).mean() > 1 / 255
    assert colourfulness(result) == pytest.approx(colourfulness(original), rel=0.15)  # the style is grey
    assert Image.open(out / "download.strip.jpg").width > 2 * 256


@pytest.mark.slow
def test_the_studies(run, photo, tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "CONTENT_LAYERS", ("relu1_2", "relu4_2"))
    monkeypatch.setattr(transfer, "STYLE_LAYERS", ("relu1_1", "relu2_1"))
    for study, iterations in (("content", 6), ("style", 1), ("texture", 10)):
        run(
            "stylize", photo, "--study", study, "--iterations", iterations, "--out", tmp_path / f"{study}.png"
        )
    original, sheet = pixels(photo), pixels(tmp_path / "content.png")
    shallow, deep = (np.abs(sheet[:32, 54 * column :][:, :48] - original).mean() for column in (1, 2))
    assert shallow < deep
    assert pixels(tmp_path / "style.png").shape == sheet.shape
    texture = pixels(tmp_path / "texture.png")
    assert texture.shape == original.shape and colourfulness(texture) > colourfulness(original) / 2


@pytest.mark.slow
def test_a_recogniser_is_learned_tested_and_picks_an_iteration(
    run, small_cnn, striped, photo, style, tmp_path
):
    (striped / "level").rename(striped / "_$level^$")  # which Matplotlib would hide, or parse and refuse
    said = run("learn-styles", striped, "--out", tmp_path / "styles", "--blocks", 1, "--epochs", 1)
    assert "2 of 2 paintings that it never saw" in said
    options = ["--recogniser", tmp_path / "styles", "--iterations", 20, "--out", tmp_path / "picked.png"]
    run("stylize", photo, style, *options)
    assert Image.open(tmp_path / "picked.scores.png").width > 500
    assert pixels(tmp_path / "picked.png").shape == pixels(photo).shape


def test_the_folds_test_each_painting_once_and_never_validate_on_it(striped):
    (striped / "level" / "0.png").unlink()
    (striped / "level" / "1.png").write_text("junk")
    paintings = Paintings.read(striped, most=100, seed=0)
    test, validation = np.transpose([paintings.fold(number) for number in range(FOLDS)], (1, 0, 2))
    assert test.sum(axis=0).tolist() == [1] * 8 and not (test & validation).any()
    assert all(set(np.array(paintings.styles)[each]) == {"level", "upright"} for each in ~test & ~validation)
    (striped / "level" / "2.png").unlink()
    with pytest.raises(MegustaError, match="level has 2"):
        Paintings.read(striped, most=100, seed=0)


@given(st.lists(st.integers(0, 2), max_size=30), st.integers(0, 20))
def test_the_pick_is_the_middle_of_the_final_lead(earlier, half):
    earlier = [*earlier, 1] if earlier else []
    assert pick_iteration(np.eye(3)[earlier + [2] * (2 * half + 1)]) == len(earlier) + half


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("flower.png style.png --out flower.png", "is an input"),
        ("flower.png style.png --out link.png", "is an input"),
        ("flower.png a.strip.jpg --out a.png --strip", "is an input"),
        ("flower.png --study texture --out flower.png", "is an input"),
        ("striped style.png --out striped/styled", "must be outside"),
        ("striped style.png --out one.png", "must name one too"),
        ("flower.png style.png --out a.gif", "ends in one of"),
        ("flower.png --out a.png", "Name a STYLE"),
        ("junk.jpg style.png --out a.png", "junk.jpg: not a whole"),
        ("flower.png junk.jpg --out a.png", "junk.jpg: not a whole"),
        ("flower.png style.png --out a.png --size 40", "each side needs 32"),
        ("flower.png style.png --out a.png --strength nan", "--strength must be"),
        ("flower.png style.png --out a.png --recogniser striped", "does not hold a recogniser"),
    ],
)
def test_a_refusal_names_its_cause_and_touches_nothing(run, photo, style, monkeypatch, arguments, message):
    monkeypatch.chdir(photo.parent)
    for name in ("style.png", "a.strip.jpg"):
        shutil.copy(style, name)
    photo.with_name("link.png").symlink_to("style.png")
    photo.with_name("junk.jpg").write_text("junk")

    def files():
        return {path: path.read_bytes() for path in photo.parent.rglob("*") if path.is_file()}

    before = files()
    with pytest.raises(MegustaError, match=message):
        run("stylize", *arguments.split())
    assert files() == before
