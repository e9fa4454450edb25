"""Each event's day is in UTC, and its offset gives the restaurant's own clock."""

import subprocess
import sys
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.local_time import utc_offsets
from megusta_recommender.data.reader import read_data

ZONES = ["America/New_York", "Europe/Madrid", "Australia/Lord_Howe", "Asia/Kathmandu", "America/Sao_Paulo"]
# Within a day of when the clocks changed in four of those zones, or at any time.
SECONDS = st.integers(0, 2 * 10**9) | st.builds(
    int.__add__,
    st.sampled_from([1710054000, 1729990800, 1712415600, 1550368800]),
    st.integers(-86_400, 86_400) | st.sampled_from([-1, 0]),
)
NEW_YORK = pd.DataFrame({"id": ["r"], "latitude": 40.73, "longitude": -74.0})


@pytest.mark.parametrize("copies", [1, 20], ids=["few", "many"])
@given(events=st.lists(st.tuples(SECONDS, st.integers(0, len(ZONES) - 1)), max_size=20))
def test_offsets_agree_with_the_zone_database(events, copies):
    seconds, rows = np.array(events * copies, int).reshape(-1, 2).T
    found = utc_offsets(seconds / 86_400, rows, [Restaurant("", timezone=zone) for zone in ZONES])
    moments = [datetime.fromtimestamp(second, ZoneInfo(ZONES[row])) for second, row in events]
    assert found.tolist() == [moment.utcoffset().total_seconds() / 3600 for moment in moments] * copies


def test_a_zone_is_given_or_found_or_unknown():
    restaurants = [
        Restaurant("", None, 40.7, -74, timezone="Asia/Tokyo"),
        Restaurant("", None, 40.7, -74),
        Restaurant(""),
    ]
    found = utc_offsets(np.array([0.5, 0.5, 0.5, np.nan]), np.array([0, 1, 2, 0]), restaurants)
    np.testing.assert_array_equal(found, np.array([9, -5, 0, np.nan], np.float32), strict=True)


def test_a_worker_needs_no_pandas_for_it():
    code = "import sys, megusta_recommender.data.local_time; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def read_times(restaurants=NEW_YORK, **columns):
    """Returns the events' times in UTC, their offsets, and what the report says of the dates."""
    frame = pd.DataFrame(columns).assign(item="r", user=lambda rows: rows.index.map("{:04}".format))
    dataset, report = read_data(frame, restaurants=restaurants)
    times = pd.to_datetime(np.round(dataset.events.day * 86_400), unit="s", utc=True)
    return times, dataset.events.utc_offset, report.tables[0].meanings.get("date", "")


@pytest.mark.parametrize(
    ("columns", "utc", "offset"),
    [
        ({"date": "2024-07-01"}, "00:00", np.nan),
        ({"date": "2024-07-01T00:00:00Z"}, "00:00", np.nan),
        ({"date": 1719792000}, "00:00", np.nan),
        ({"date": "2024-07-01T19:30+05:30"}, "14:00", 5.5),
        ({"date": "2024-07-01 19:30:00.123-0300"}, "22:30", -3),
        ({"date": "Mon Jul 01 2024 19:30:00 GMT+0200 (CEST)"}, "17:30", 2),
        ({"date": pd.Timestamp("2024-07-01 19:30", tz="Europe/Madrid")}, "17:30", 2),
        ({"date": pd.Timestamp("2024-07-01 19:30", tz=UTC)}, "19:30", -4),
        ({"date": "2024-07-01T19:30:00Z"}, "19:30", -4),
        ({"date": "Mon Jul 01 19:30:00 +0000 2024"}, "19:30", -4),
        ({"date": 1719862200000}, "19:30", -4),
        ({"date": "2024-07-01 19:30"}, "19:30", 0),
        ({"date": 20240701193000}, "19:30", 0),
        ({"created_at_utc": "2024-07-01 19:30"}, "19:30", -4),
        ({"local_time": "2024-07-01 19:30"}, "23:30", -4),
        ({"date": "2024-07-01", "time": "19:30:00"}, "19:30", 0),
        ({"order_time": "7:30 PM", "order_date": "1 July 2024"}, "19:30", 0),
        ({"date": "2024-07-01", "time": "7pm"}, "19:00", 0),
        ({"date": "2024-07-01", "time": "19h30"}, "19:30", 0),
        ({"date": "2024-07-01", "time": "19:30+02:00"}, "17:30", 2),
        ({"date": "2024-07-01", "time": "31:30"}, "00:00", np.nan),
        ({"date": "2024-07-01", "delivery_time": "00:25"}, "00:00", np.nan),
    ],
)
def test_the_clock_of_each_spelling(columns, utc, offset):
    times, offsets, _ = read_times(**{name: [value] for name, value in columns.items()})
    assert times[0] == pd.Timestamp(f"2024-07-01 {utc}Z")
    np.testing.assert_equal(offsets[0], offset)


def test_one_midnight_in_utc_is_a_time_and_a_bare_date_is_none():
    offsets = read_times(date=["2024-07-01T00:00Z", "2024-07-01T12:00Z", "2024-07-01", ""])[1]
    np.testing.assert_array_equal(offsets, [-4, -4, np.nan, np.nan])


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "America/New_York", "Asia/Tokyo"])
@pytest.mark.parametrize("written_in", ["UTC", "local"])
def test_the_small_hours_tell_local_times_from_utc(zone, written_in):
    rng = np.random.default_rng(0)
    minutes = 1440 * rng.integers(365, size=500) + rng.integers(8 * 60, 23 * 60, 500)
    true = (pd.Timestamp("2024-01-01") + pd.to_timedelta(minutes, "min")).tz_localize(zone)
    written = (true.tz_convert(UTC) if written_in == "UTC" else true).tz_localize(None)
    listing = pd.DataFrame({"id": ["r"], "timezone": zone})
    times, offsets, meaning = read_times(listing, date=written.astype(str))
    assert (times == true).all() and written_in in meaning
    assert offsets.tolist() == [moment.utcoffset().total_seconds() / 3600 for moment in true]

    times, offsets, meaning = read_times(listing[["id"]], date=written.astype(str))
    assert (times == written.tz_localize(UTC)).all() and not offsets.any() and "as written" in meaning
