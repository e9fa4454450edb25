def test_events_of_every_type_are_stored_cancelled_and_paged(client):
    order = {"user_id": "eventful", "restaurant_id": "r1", "type": "order", "event_id": "1", "value": 9.5}
    save = {"user_id": "eventful", "restaurant_id": "r2", "type": "save", "date": "2021-03-01T20:00:00+01:00"}
    for events in [order, save], [order | {"status": "refunded"}]:
        assert client.ok("POST", "/v1/feedback", json={"events": events})["accepted"] == len(events)

    held = client.ok("GET", "/v1/users/eventful")
    assert (held["reviews"], held["event_count"], held["events"][0]["status"]) == ([], 2, "refunded")
    assert client.ok("GET", "/v1/users/eventful?limit=1&offset=1")["events"] == [
        {"restaurant_id": "r2", "type": "save", "rating": None, "date": save["date"]}
    ]
    refusal = client.refused(400, "POST", "/v1/feedback", json={"events": [save, save | {"type": "swipe"}]})
    assert all(part in refusal for part in ("'swipe'", "booking", "events[1]"))
