"""`make bench` writes its rows into the page on benchmarks."""

import shutil

import pytest

from benchmarks.__main__ import PAGE, SPEED
from benchmarks.table import GOAL, Row, write_into

ROWS = [
    *(Row(f"quick {number}", 4, "a peer", 2, "a second", at_least=2) for number in range(3)),
    Row("large", 3, "a peer", 2, "MB", at_most=1),
    Row("alone", 3, GOAL, 4, "ms", at_most=1),
]
WRITTEN = """
| a second | megusta | a peer | ratio |
|---|--:|--:|--:|
| quick 0 | 4 | 2 | 2 |
| quick 1 | 4 | 2 | 2 |
| quick 2 | 4 | 2 | 2 |

| work | megusta | beside | ratio |
|---|--:|--:|--:|
| large | 3 MB | a peer: 2 | 1.5 |
| alone | 3 ms |  |  |

"""


@pytest.mark.parametrize("benchmark", SPEED)
def test_a_benchmark_replaces_its_own_rows_and_nothing_else(tmp_path, benchmark):
    shutil.copy(PAGE, page := tmp_path / "page.md")
    write_into(page, benchmark, ROWS)
    before, comment, rest = PAGE.read_text().partition(f"<!--{benchmark}-->\n")
    assert page.read_text().startswith(before + comment + WRITTEN)
    after = page.read_text().removeprefix(before + comment + WRITTEN)
    assert not after.startswith("|") and rest.endswith(after)
    assert {line[0] for line in rest.removesuffix(after).splitlines() if line} <= {"|"}


def test_the_printed_rows_say_whether_each_goal_is_met():
    assert [row.line("embed") for row in ROWS[2:4]] == [
        "| embed | quick 2 | a second | 4 | a peer | 2 | 2 | ≥ 2: met |",
        "| embed | large | MB | 3 | a peer | 2 | 1.5 | ≤ 1: **missed** |",
    ]
