"""An option that an error suggests gets past that error, and `check` foresees what `train` would say."""

import json
import re
import shlex

import pytest
from PIL import Image

from data.reading import check
from megusta_recommender.data.errors import DataError

VALUE = r"""(?:'[^']*'|"[^"]*"|[^\s'"])+"""
FLAG = rf"--(?:no-header|day-first|month-first|scale {VALUE} {VALUE}|[a-z-]+ {VALUE})"
PAIRS = "user,item\na,r1\nb,r2\n"


def with_column(name, *cells):
    return "\n".join([f"user,item,{name}", *(f"u{row},r,{cell}" for row, cell in enumerate(cells))])


FAULTS = {
    "no user": {"reviews.csv": "Guest's name,item\na,r\n"},
    "no restaurant": {"reviews.csv": "user,Name\na,Sol\n", "restaurants.csv": "id,city\nSol,Lugo\n"},
    "no id among restaurants": {"reviews.csv": PAIRS, "restaurants.csv": "Ref,city\nr1,Lugo\n"},
    "an id by another name": {"reviews.csv": PAIRS, "restaurants.csv": "Name,Ref\nSol,r1\nMar,r2\n"},
    "no path": {"reviews.csv": PAIRS, "photos.csv": "item,Picture\nr1,a.jpg\n"},
    "no header": {"reviews.csv": "1,7,5,1706702400\n2,7,1,1707852600\n3,7,4,1707852600\n"},
    "a separator and no header": {"ratings.dat": "1::7::5\n2::7::1\n3::7::4\n"},
    "two tables without headers": {"reviews.csv": "1,r1\n2,r2\n", "restaurants.csv": "r1,Sol\nr2,Mar\n"},
    "a separator": {"reviews.csv": "user^item\na^r\n"},
    "a rating by another name": {"reviews.csv": with_column("Nota final", 1, 4, 5)},
    "two ratings": {"reviews.csv": with_column("rating 1,rating 2", "5,4", "1,5")},
    "an average": {"reviews.csv": with_column("rating", 4.6, 4.6)},
    "words": {"reviews.csv": with_column("rating", 5, "Not given", "didn't say", 4, 3)},
    "text": {"reviews.csv": with_column("rating", *"abcdeg")},
    "a zero": {"reviews.csv": with_column("rating", 0, 3, 5)},
    "a short scale": {"reviews.csv": with_column("rating", 1, 2, 3)},
    "one value": {"reviews.csv": with_column("rating", 1, 1)},
    "a date by another name": {"reviews.csv": with_column("Fecha", "31/01/2024")},
    "no date": {"reviews.csv": with_column("date", "soon")},
    "either order": {"reviews.csv": with_column("date", "01/02/2024")},
    "positions of phones": {
        "reviews.csv": "user,venue,lat,lng\n" + "".join(f"u{n},Sol,{43 + n / 1000},7\n" for n in range(150))
    },
    "two arrays": {
        "reviews.json": json.dumps({key: [{"user": "a", "item": "r"}] for key in ("in May", "b")})
    },
    "cp1252": {"reviews.csv": "user,item\né,r\n".encode("cp1252")},
    "two encodings": {"reviews.csv": PAIRS.encode("utf-16"), "restaurants.csv": "id\né".encode("cp1252")},
}


def follow_every_suggestion(data, flags=(), errors=()):
    try:
        assert check(data, *flags)["reviews"]
        return len(errors)
    except DataError as error:
        message = str(error)
    assert message not in errors
    suggestions = re.findall(rf"{FLAG}(?: {FLAG})*", message)
    assert suggestions, message
    return max(
        follow_every_suggestion(data, (*flags, *shlex.split(one)), (*errors, message)) for one in suggestions
    )


@pytest.mark.parametrize("files", FAULTS.values(), ids=FAULTS)
def test_each_suggestion_leads_to_a_reading(tmp_path, files):
    for name, content in files.items():
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    assert follow_every_suggestion(tmp_path) >= 1


def test_naming_the_first_rows_values_does_not_drop_it(tmp_path):
    (file := tmp_path / "u.data").write_text("101\t201\n102\t202\n")
    with pytest.raises(DataError, match="--no-header"):
        check(file, "--column", "user_id=101", "--column", "restaurant_id=201")


def test_check_warns_of_what_train_would_refuse_or_skip(tmp_path):
    (tmp_path / "reviews.csv").write_text(PAIRS)
    (photos := tmp_path / "photos" / "r1").mkdir(parents=True)
    (photos / "page.jpg").write_text("<html>")
    Image.new("RGB", (8, 8)).save(photos / "dish.jpg")
    refusal, skipped = check(tmp_path)["warnings"]
    assert "at least 10 reviews" in refusal
    assert re.search(r"skip 1 of the 2 photos.*page\.jpg", skipped)

    (photos / "page.jpg").unlink()
    (tmp_path / "reviews.csv").write_text(PAIRS + "".join(f"u{n},r1\n" for n in range(8)))
    assert check(tmp_path)["warnings"] == []


def test_check_takes_the_config_file_of_train(tmp_path):
    (tmp_path / "reviews.csv").write_text(with_column("rating", 5, "none yet"))
    (config := tmp_path / "megusta.toml").write_text('[data]\nunrated = ["None yet"]')
    assert check(tmp_path, "--config", config)["visits"] == 1


def test_check_foresees_that_the_thesis_preset_needs_ratings(tmp_path):
    (tmp_path / "reviews.csv").write_text(PAIRS + "".join(f"u{n},r1\n" for n in range(8)))
    (config := tmp_path / "megusta.toml").write_text('preset = "thesis"')
    (refusal,) = check(tmp_path, "--config", config)["warnings"]
    assert "only from ratings" in refusal
