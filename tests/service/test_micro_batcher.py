"""Requests that are ranked together get what each would get alone."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

from megusta_service.micro_batcher import MicroBatcher
from tests.service.conftest import answer_in
from tests.stored.test_stored_homes import assert_holds

LISTS, SCORES = "/v1/recommendations", "/v1/scores"
REQUESTS = [
    (LISTS, {"user_id": "u1"}),
    (LISTS, {"user_id": "u2", "limit": 40, "include_visited": True}),
    (LISTS, {"user_id": "u3", "limit": 3, "categories": "Pizza"}),
    (LISTS, {"user_id": "u4", "among": ["r7", "r8", "nowhere"]}),
    (LISTS, {"user_id": "u5", "city": "nowhere"}),
    (LISTS, {"history": [{"restaurant_id": "r1", "rating": 5}]}),
    (LISTS, {"history": [{"restaurant_id": "r1", "rating": 50}]}),
    (LISTS, {}),
    (SCORES, {"user_id": "u1", "restaurant_ids": ["r1", "nowhere", "r1"]}),
    (SCORES, {"user_id": "u2", "restaurant_ids": [f"r{number}" for number in range(30)]}),
    (SCORES, {"user_id": "u3", "restaurant_ids": []}),
]


def test_a_crowd_of_requests_gets_the_answers_of_each_alone(serving_a_copy, connect):
    def send(request, times):
        with connect(server) as client:
            return [answer_in(client.post(request[0], json=request[1]).json()) for _ in range(times)]

    with serving_a_copy(workers=1) as (_, server), ThreadPoolExecutor(len(REQUESTS)) as pool:
        alone = [send(request, 1)[0] for request in REQUESTS]
        assert [reply.get("status") for reply in alone].count(400) == 1
        for expected, replies in zip(alone, pool.map(send, REQUESTS, [40] * len(REQUESTS)), strict=True):
            for reply in replies:
                assert_holds(reply, expected)


def test_those_who_wait_share_the_next_batch(monkeypatch, eventually):
    monkeypatch.setattr("megusta_service.micro_batcher.LONGEST_WAIT", 60)
    batches, go_on = [], Event()

    def doubled(numbers):
        batches.append(sorted(numbers))
        go_on.wait()
        return [2 * number for number in numbers]

    batcher = MicroBatcher(doubled)
    with ThreadPoolExecutor(4) as pool:
        first = pool.submit(batcher.submit, 1)
        eventually(lambda: batches)
        others = pool.map(batcher.submit, [2, 3, 4])
        eventually(lambda: len(batcher._waiting) == 3)
        go_on.set()
        assert [first.result(), *others] == [2, 4, 6, 8]
    assert batches == [[1], [2, 3, 4]]


def test_a_slow_batch_holds_up_nobody_else(eventually):
    begun, go_on = Event(), Event()

    def echoed(words):
        if words == ["slow"]:
            begun.set()
            go_on.wait()
        return words

    batcher = MicroBatcher(echoed)
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(batcher.submit, "slow")
        eventually(begun.is_set)
        assert batcher.submit("quick") == "quick"
        go_on.set()
        assert slow.result() == "slow"
