"""Each notebook's cells, run in this process to spare it a second import of TensorFlow."""

import ast
import json
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import megusta

NOTEBOOKS = {file.stem: file for file in (Path(__file__).parents[2] / "notebooks").glob("*.ipynb")}


def code_cells(name):
    return [cell for cell in json.loads(NOTEBOOKS[name].read_text())["cells"] if cell["cell_type"] == "code"]


@pytest.fixture
def executed(tmp_path, monkeypatch):
    """A notebook's variables at its end. As in papermill, `parameters` follow the cell with that tag."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")

    def executed(name, **parameters):
        variables = {}
        for cell in code_cells(name):
            exec("".join(cell["source"]), variables)
            if "parameters" in cell["metadata"].get("tags", ()):
                variables |= parameters
        return variables

    yield executed
    plt.close("all")


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_it_has_no_outputs_and_uses_only_the_public_api(name):
    cells = code_cells(name)
    assert not any(cell["outputs"] or cell["execution_count"] for cell in cells)
    source = "\n".join("".join(cell["source"]) for cell in cells)
    attributes = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute)]
    used = {node.attr for node in attributes if ast.unparse(node.value) == "megusta"}
    assert set() < used <= set(megusta.__all__) and "megusta_" not in source


def test_explore(executed):
    found = executed("explore")
    assert found["summary"].reviews.sum() == len(found["reviews"])
    assert found["reviews"].rating.count() == 8000
    assert len(found["figure"].axes) == 6


def test_explore_with_nothing_but_visits(executed, tmp_path):
    (tmp_path / "visits.csv").write_text("user_id,restaurant_id\na,x\nb,x\nb,y\n")
    assert executed("explore", DATA=tmp_path / "visits.csv")["summary"].reviews.tolist() == [2, 1]


@pytest.mark.slow
def test_recommendation(executed, city, home):
    found = executed("recommendation", DATA=city, HOME=home)
    listed = found["listed"]
    assert listed.relevance.is_monotonic_decreasing and len(found["effects"]) and found["items"][0].reasons
    assert not set(listed.restaurant_id) & set(found["history"].restaurant_id)
    assert [item.restaurant_id for item in found["otherwise"]] != listed.restaurant_id.tolist()


@pytest.mark.slow
@pytest.mark.both_backends
def test_approaches(executed, village, tmp_path, monkeypatch):
    """With a CNN in miniature, as ResNet50 takes a minute to fine-tune and export."""
    from photos import tiny

    tiny.stand_in(monkeypatch, tmp_path / "cache", quantised=True)
    settings = {
        "preset": "thesis",
        "folds": 2,
        "network": {"epochs": 1, "width": 16},
        "tuning": {"blocks": 1, "epochs": 1, "most_photos": 32},
        "autoencoder": {"epochs": 1, "most_photos": 16},
    }
    table = executed("approaches", DATA=village, SETTINGS=settings)["table"]
    assert table.index.tolist() == ["frozen", "fine-tuned", "autoencoder"]
    assert table.error.isna().all() and table["test AUC"].between(0.3, 1).all()
    assert table["validation AUC"].idxmax() == table.chosen.idxmax()
