"""`make bench` writes its rows into the page on benchmarks."""

import shutil

from benchmarks.__main__ import PAGE, SPEED
from benchmarks.table import Row, write_into


def test_a_benchmark_replaces_its_own_rows_and_nothing_else(tmp_path):
    shutil.copy(PAGE, page := tmp_path / "page.md")
    rows = [
        Row("quick", 4, "a peer", 2, "a second", at_least=2),
        Row("large", 3, "a peer", 2, "MB", at_most=1),
    ]
    write_into(page, "embed", rows, SPEED)
    before, after = (file.read_text().splitlines() for file in (PAGE, page))
    assert [line for line in after if line.startswith("| embed |")] == [
        "| embed | quick | a second | 4 | a peer | 2 | 2 | ≥ 2: met |",
        "| embed | large | MB | 3 | a peer | 2 | 1.5 | ≤ 1: **missed** |",
    ]
    others = [[line for line in lines if not line.startswith("| embed |")] for lines in (before, after)]
    assert others[0] == others[1]
