import datetime

import numpy as np
import pandas as pd
import pytest

from megusta_common.errors import InvalidRequest
from megusta_recommender.schemas.changes import FeedbackRequest, RestaurantRequest
from megusta_recommender.schemas.requests import RecommendationsRequest


def event(**fields):
    return {"user_id": "u", "restaurant_id": "r", **fields}


@pytest.mark.parametrize(
    ("schema", "fields", "named"),
    [
        (RecommendationsRequest, {"limit": 1001}, "limit"),
        (RecommendationsRequest, {"limt": 5}, "limt"),
        (RecommendationsRequest, {"user_id": 7}, "user_id"),
        (RecommendationsRequest, {"user_id": "a", "history": []}, "history"),
        (RecommendationsRequest, {"among": ["r"] * 10_001}, "among"),
        (RecommendationsRequest, {"near": {"latitude": 91, "longitude": 0, "radius_km": 1}}, "near.latitude"),
        (RecommendationsRequest, {"open_at": "2026-05-01"}, "open_at"),
        (FeedbackRequest, {"events": [event(), event(date="May")]}, r"date.*events\[1\]"),
        (FeedbackRequest, {"events": [event(date="2999-01-01")]}, "future"),
        (FeedbackRequest, {"events": [event(date="0001-01-01T00:00+05:00")]}, "date"),
        (FeedbackRequest, {"events": [event(photo="not base64")]}, "photo"),
        (FeedbackRequest, {"events": [event(photo=b"x")] * 101}, "100"),
        (RestaurantRequest, {"hours": "whenever"}, "hours"),
        (RestaurantRequest, {"latitude": 1}, "longitude"),
    ],
)
def test_a_refusal_names_the_field(schema, fields, named):
    with pytest.raises(InvalidRequest, match=named):
        schema.of(None, fields)


@pytest.mark.parametrize(
    "body", [b"", b"[]", b'{"user_id": "\xff"}', b'{"user_id": "\\ud800"}', b"[" * 100_000]
)
def test_malformed_json_is_an_invalid_request(body):
    with pytest.raises(InvalidRequest):
        RecommendationsRequest.from_json(body)


def test_python_values_mean_what_their_json_would():
    fields = {
        "user_id": np.str_("u"),
        "limit": np.int64(3),
        "among": pd.Series(["a", "b"]),
        "open_at": datetime.datetime(2026, 5, 1, 20, 30),
    }
    body = b'{"user_id": "u", "limit": 3, "among": ["a", "b"], "open_at": "2026-05-01T20:30:00"}'
    assert RecommendationsRequest.of(None, fields) == RecommendationsRequest.from_json(body)

    frame = pd.DataFrame(
        [event(rating=np.nan, date=pd.Timestamp("2020-02-03")), event(rating=4, date=pd.NaT)]
    )
    first, second = FeedbackRequest.of(None, {"events": frame.to_dict("records")}).events
    assert (first.rating, first.date, second.rating, second.date) == (None, "2020-02-03T00:00:00", 4, None)
