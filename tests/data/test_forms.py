"""However a table is saved, it reads the same."""

import bz2
import csv
import gzip
import io
import json
import lzma
import unicodedata
import uuid
import zipfile
from datetime import date, datetime

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data.reading import read_text, reviews_of
from megusta_recommender.data.errors import DataError
from megusta_recommender.data.options import ReadOptions
from megusta_recommender.data.reader import read_data

HEADER = ["user_id", "restaurant_id", "rating", "date"]
CLEAN = "user_id,restaurant_id,rating,date\n"
CLEAN += "007,0x89b7:0x49,4.5,2024-01-25\n7,café,2,2024-02-01\nNA,12,,2023-12-31\n"
EXPECTED = [
    ("007", "0x89b7:0x49", 4.5, "2024-01-25"),
    ("7", "café", 2, "2024-02-01"),
    ("NA", "12", None, "2023-12-31"),
]
SPELLINGS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": "sep=;\n" + CLEAN.replace(",", ";").replace("4.5", "4,5"),
    "title": 'Reviews, "all of them\nuser,admin\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n7", "\n\n   \n7") + ",,,\n\n",
    "totals": CLEAN + "Total,,6.5,\n",
    "two files joined": CLEAN.replace("\nNA", "\n" + ",".join(HEADER) + "\nNA"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "spaces and quotes": CLEAN.replace(",", ", ").replace("café", '"café"'),
    "trailing separators": CLEAN.replace("\n", ",\n").replace("date,", "date"),
    "usual names": CLEAN.replace(",".join(HEADER), "userId,Business ID,STARS,timestamp"),
    "a header on two lines": CLEAN.replace("restaurant_id", '"Restaurant\nID"'),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "text on several lines": CLEAN.replace("date", "date,text").replace("-25", '-25,"Good,\n""very"" good"'),
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_spellings_of_csv(tmp_path, text):
    dataset, report = read_text(tmp_path, text)
    assert reviews_of(dataset) == EXPECTED
    assert report.tables[0].rows == 3 + sum(remark.count for remark in report.tables[0].skipped)


def zipped(content, names=("reviews.csv", "__MACOSX/._reviews.csv")):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, content)
    return packed.getvalue()


PACKERS = [
    gzip.compress,
    bz2.compress,
    lzma.compress,
    zipped,
    lambda raw: pa.compress(raw, "zstd", asbytes=True),
]


def as_csv(rows, delimiter=","):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([HEADER, *rows])
    return text.getvalue().encode()


def as_json_lines(rows):
    records = ({key: cell for key, cell in zip(HEADER, row, strict=True) if cell is not None} for row in rows)
    return "\n".join(json.dumps(record, default=str) for record in records).encode()


def as_json(rows):
    return json.dumps([dict(zip(HEADER, row, strict=True)) for row in rows], default=str, indent=1).encode()


def as_parquet(rows):
    return pd.DataFrame(rows, columns=HEADER).to_parquet(row_group_size=2)


def as_workbook(rows, sheets=("Export",)):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    for sheet in map(book.create_sheet, sheets):
        for row in [[], [None, "Our reviews"], *([None, *row] for row in [HEADER, *rows])]:
            sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


WRITERS = [as_csv, lambda rows: as_csv(rows, "\t"), as_json_lines, as_json, as_parquet, as_workbook]
IDS = st.sampled_from(["007", "7", "NA", "null", "1e5", "-5", "True", "1" * 21, "2024-01-01"]) | st.text(
    'ab0é膀,;|" :\n', min_size=1, max_size=4
).map(lambda text: f"<{text}>")
ROWS = st.lists(
    st.tuples(
        IDS,
        IDS,
        st.none() | st.sampled_from([1, 2.5, 4]),
        st.none() | st.dates(date(1999, 1, 1), date(2025, 1, 1)),
    ),
    max_size=12,
).map(lambda rows: [*rows, ("u", "r", 5, date(2024, 1, 1))])


@pytest.mark.slow
@settings(max_examples=150)
@given(rows=ROWS, write=st.sampled_from(WRITERS), pack=st.none() | st.sampled_from(PACKERS))
def test_any_form_gives_the_latest_rating_of_each_pair(tmp_path_factory, rows, write, pack):
    file = tmp_path_factory.getbasetemp() / "export"
    file.write_bytes(pack(write(rows)) if pack else write(rows))
    by_merit = sorted(rows, key=lambda row: (row[2] is not None, row[3] or date.min))
    latest = {
        (user, restaurant): (user, restaurant, rating, day and str(day))
        for user, restaurant, rating, day in by_merit
    }
    for source in file, pd.DataFrame(rows, columns=HEADER):
        dataset, report = read_data(source)
        assert reviews_of(dataset) == [latest[pair] for pair in sorted(latest)]
        assert dataset.user_ids == sorted({row[0] for row in rows})
        assert len(dataset.events) + sum(remark.count for remark in report.tables[0].skipped) == len(rows)


@settings(max_examples=200)
@given(write=st.sampled_from(WRITERS), pack=st.none() | st.sampled_from(PACKERS), data=st.data())
def test_a_damaged_file_is_read_or_refused_by_name(tmp_path_factory, write, pack, data):
    content = pack(write(EXPECTED)) if pack else write(EXPECTED)
    at = int(len(content) * data.draw(st.floats(0, 1)))
    rest = content[at + data.draw(st.sampled_from([0, 1, len(content)])) :]
    file = tmp_path_factory.getbasetemp() / "damaged"
    file.write_bytes(content[:at] + data.draw(st.binary(max_size=3)) + rest)
    try:
        assert read_data(file)[1].reviews > 0
    except DataError as error:
        assert str(file) in str(error)


def test_typed_columns():
    frame = pd.DataFrame(
        {
            "place": pd.Categorical(["a", "b", "a"], categories=["unused", "b", "a"]),
            "user": [12.0, 10**14, None],
            "liked": [True, False, True],
            "time": pd.to_datetime(["2024-01-01 23:00"] * 3).tz_localize("America/New_York"),
        }
    )
    dataset, report = read_data(frame.set_index("place"))
    assert reviews_of(dataset) == [("100000000000000", "b", 0, "2024-01-02"), ("12", "a", 1, "2024-01-02")]
    assert report.restaurants == 2


def test_a_json_key_that_first_appears_late(tmp_path):
    visits = "".join(f'{{"user": {n}, "item": "a", "note": NaN}}\n' for n in range(20_000))
    dataset, _ = read_text(tmp_path, visits + '{"user": 117112345678901234567, "item": "a", "stars": 5}')
    assert [row for row in reviews_of(dataset) if row[2]] == [("117112345678901234567", "a", 5, None)]


def test_half_an_emoji_in_json(tmp_path):
    assert read_text(tmp_path, r'{"user": "ana \ud83d", "item": "a"}')[0].user_ids == ["ana ?"]


def test_an_encoding_is_asked_for_and_then_used(tmp_path):
    for encoding in "cp1252", "utf-16":
        (file := tmp_path / "reviews.csv").write_bytes(CLEAN.encode(encoding))
        with pytest.raises(DataError, match=f"--encoding {encoding}"):
            read_data(file)
        assert reviews_of(read_data(file, ReadOptions(encoding=encoding))[0]) == EXPECTED


def test_tables_in_different_encodings(tmp_path):
    (tmp_path / "restaurants.csv").write_bytes("id,name\ncafé,Ñu\n".encode("cp1252"))
    dataset, _ = read_text(tmp_path, CLEAN, encoding="restaurants=cp1252")
    assert reviews_of(dataset) == EXPECTED
    assert dataset.restaurants[-1].name == "Ñu"
    (tmp_path / "reviews.csv").write_bytes(CLEAN.encode("utf-16-le").replace(b"\xe9", b"e"))
    with pytest.raises(DataError, match="--encoding utf-16-le"):
        read_data(tmp_path)


def test_uuids_in_parquet(tmp_path):
    user = uuid.UUID(int=7)
    pq.write_table(pa.table({"user": pa.array([user.bytes], pa.uuid()), "item": [1]}), tmp_path / "a.parquet")
    assert read_data(tmp_path / "a.parquet")[0].user_ids == [str(user)]


def test_one_workbook_with_both_tables(tmp_path):
    book = openpyxl.Workbook()
    for row in HEADER, *EXPECTED:
        book.active.append(row)
    restaurants = book.create_sheet("Restaurants")
    for row in ["id", "name"], [12, "Sol"]:
        restaurants.append(row)
    book.save(file := tmp_path / "export.xlsx")
    assert read_data(file)[0].restaurants[1].name == "Sol"
    restaurants["CQ1048576"] = "stray"
    book.save(file)
    with pytest.raises(DataError, match="reaches CQ1048576"):
        read_data(file)


def test_sheets(tmp_path):
    (file := tmp_path / "reviews.xlsx").write_bytes(as_workbook(EXPECTED, ["May", "June"]))
    with pytest.raises(DataError, match=r"'May', 'June'.*--sheet"):
        read_data(file)
    assert reviews_of(read_data(file, ReadOptions(sheet="June"))[0]) == EXPECTED
    file.write_bytes(as_workbook([("a", "b", 5, datetime(2024, 1, 1)), ("a", "c", "#DIV/0!", None)]))
    with pytest.raises(DataError, match="sheet 'Export', row 5: rating '#DIV/0!'"):
        read_data(file)


@pytest.mark.slow
@pytest.mark.parametrize("pack", PACKERS)
def test_a_file_that_expands_enormously_is_refused(tmp_path, pack):
    (file := tmp_path / "reviews.csv").write_bytes(
        pack(CLEAN.encode() + (b"a,b,5,".ljust(255) + b"\n") * 160_000)
    )
    with pytest.raises(DataError, match="expands to more than 100 times"):
        read_data(file)


def test_a_workbook_or_parquet_file_that_expands_enormously_is_refused(tmp_path):
    (tmp_path / "a.xlsx").write_bytes(zipped(bytes(40 << 20), ["[Content_Types].xml"]))
    same = pa.repeat(1, 10_000_000)
    pq.write_table(
        pa.table({"user": same, "item": same}),
        tmp_path / "a.parquet",
        compression="zstd",
        row_group_size=len(same),
        max_rows_per_page=len(same),
    )
    for name in "a.xlsx", "a.parquet":
        with pytest.raises(DataError, match="expands"):
            read_data(tmp_path / name)
