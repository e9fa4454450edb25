"""`megusta feedback`, which sends a file of events."""

import pytest
from typer.testing import CliRunner

from megusta.commands.feedback import app
from megusta_common.errors import NotFound
from megusta_recommender.data.dataset import today
from megusta_recommender.live import feedback_file, writes


@pytest.fixture
def send_file(home, tmp_path):
    def send_file(name, content, *flags):
        (file := tmp_path / name).write_text(content)
        return CliRunner().invoke(app, [str(file), "--home", str(home), *flags]).exception

    return send_file


def test_an_export_of_orders_is_read_as_data_is(worker, send_file):
    orders = (
        "Order ID;Guest;restaurant_id;created_at;status;total;stars;comment\n"
        "7;ana;r1;2021-03-01T20:00:00+01:00;delivered;12,5;5;Very good\n"
        "8;ana;r2;2021-03-02T20:00:00+01:00;delivered;9;;\n"
    )
    assert not send_file("orders.csv", orders, "--column", "user_id=Guest")
    assert not send_file("orders.csv", "order_id,user_id,restaurant_id,status\n8,ana,r2,refunded\n")
    cancelled, first = worker.user("ana").events
    assert (cancelled.event_id, cancelled.status) == ("8", "cancelled")
    assert (first.type, first.event_id, first.value, first.rating, first.text) == (
        "order",
        "7",
        12.5,
        5,
        "Very good",
    )
    assert first.date.isoformat() == "2021-03-01T20:00:00+01:00"


def test_a_file_that_is_sent_again_an_hour_later_adds_nothing(worker, send_file, monkeypatch):
    lines = [
        '{"user_id": "ana", "restaurant_id": "r1", "type": "click", "request_id": "list-1"}',
        '{"user_id": "ana", "restaurant_id": "r2", "type": "save", "date": "2021-03-01"}',
    ]
    for hours in 0, 1:
        monkeypatch.setattr(writes, "today", lambda hours=hours: today() + hours / 24)
        assert not send_file("events.jsonl", "\n".join(lines * 2))
    held = [(each.type, each.request_id) for each in worker.user("ana").events]
    assert held == [("click", "list-1"), ("save", None)]


@pytest.mark.parametrize(
    ("last", "message"),
    [("review,9,", "outside the scale"), ("swipe,,", "'swipe'"), (f"review,5,{'x' * 30_000}", "text")],
    ids=["rating", "type", "text"],
)
def test_a_fault_in_the_last_row_stops_the_first(worker, send_file, monkeypatch, last, message):
    monkeypatch.setattr(feedback_file, "MOST_IDS", 1)
    error = str(
        send_file("events.csv", f"user_id,restaurant_id,type,rating,text\nana,r1,order,,\nbo,r1,{last}\n")
    )
    assert "line 3" in error and message in error
    with pytest.raises(NotFound):
        worker.user("ana")
