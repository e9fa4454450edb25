"""Defines a client that reads and writes at random, and keeps its own record of what was acknowledged."""

import base64
import http.client
import io
import itertools
import json
import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from threading import Event
from typing import Any
from urllib.parse import quote

import numpy as np

from benchmarks.server import PATIENCE
from megusta_recommender.data.dataset import KINDS
from megusta_training.sample_city.dishes import draw_dish
from megusta_training.sample_city.restaurants import CUISINES


class Client:
    """Uses the sample city. It writes only on its own users and restaurants, so its record is exact."""

    def __init__(self, number: int, clients: int, users: int, restaurants: int) -> None:
        self.statuses, self.writes = Counter[int](), 0
        self.faults: list[str] = []
        self._random, self._pixels = random.Random(number), np.random.default_rng(number)
        self._names = (f"new-{number}-{count}" for count in itertools.count())
        self._restaurants = [f"r{row}" for row in range(1, restaurants + 1)]
        # By user, the ratings sent; None for a review that was deleted.
        self._ratings: dict[str, dict[str, int | None]] = {
            f"u{row}": {} for row in range(1 + number, users + 1, clients)
        }
        # By user and event id, each event as it was last sent; None for one that was deleted.
        self._events: dict[str, dict[str, dict[str, Any] | None]] = defaultdict(dict)
        self._present: dict[str, bool] = {}  # by the path of a restaurant, a photo, a rule or an erased user
        self._fields: dict[str, dict[str, Any]] = {}  # by path, what was last put or patched there
        self._rule, self._own_restaurants = f"/v1/rules/of-{number}", self._restaurants[number::clients]
        self.kinds = Counter[str]()  # of the events that were sent

    def work(self, port: int, interval: float, done: Event) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
        mix = {
            self._recommend: 400,
            self._recommend_here_and_now: 90,
            self._score: 100,
            self._review: 100,
            self._act_on_a_list: 150,
            self._cancel: 15,
            self._send_again: 10,
            self._check_a_user: 50,
            self._browse: 20,
            self._search_words: 10,
            self._put_preferences: 8,
            self._sign_in: 5,
            self._delete_review: 8,
            self._erase: 4,
            self._put_restaurant: 4,
            self._patch_restaurant: 4,
            self._put_rule: 4,
            self._upload: 4,
            self._review_with_photo: 2,
            self._delete_something: 6,
            self._search: 4,
        }
        due = time.monotonic()
        # Each comes once at the start, so that a short run has them all.
        for action in itertools.chain(
            mix, iter(lambda: self._random.choices([*mix], [*mix.values()])[0], None)
        ):
            if done.wait((due := max(due + interval, time.monotonic())) - time.monotonic()):
                return
            action()

    def audit(self, port: int) -> Iterator[bool]:
        """Tells for each event, restaurant, photo, rule and erasure whether it is as acknowledged."""
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
        for user_id in self._ratings:
            yield from self._check(user_id)
        for path, present in self._present.items():
            yield self._ask("GET", path, expected=(200,) if present else (404,))[0] == (
                200 if present else 404
            )
        for path, fields in self._fields.items():
            found = self._ask("GET", path)[1]  # a reply leaves out what is false
            if not (held := all(found.get(name, False) == value for name, value in fields.items())):
                self.faults.append(f"{path} has lost {fields}")
            yield held

    def _recommend(self) -> None:
        user_id = self._user()
        options = self._random.choice([{}, {}, {"diversity": 0.5}, {"price": [1, 2]}, {"explain": True}])
        reply = self._ask("POST", "/v1/recommendations", {"user_id": user_id, **options})[1]
        for restaurant in (item["restaurant_id"] for item in reply.get("items", ())):
            if (
                self._ratings[user_id].get(restaurant)
                or self._present.get(f"/v1/restaurants/{restaurant}") is False
            ):
                self.faults.append(f"{user_id} was offered {restaurant}, which is visited or deleted")

    def _recommend_here_and_now(self) -> None:
        restaurant = self._ask("GET", f"/v1/restaurants/{self._random.choice(self._restaurants)}")[1]
        request = {
            "user_id": self._user(),
            "at": self._moment(),
            "position": {name: restaurant.get(name) or 0.0 for name in ("latitude", "longitude")},
            **self._random.choice([{}, {"only_visited": True}, {"include_visited": True}]),
        }
        if cursor := self._ask("POST", "/v1/recommendations", request)[1].get("next"):
            self._ask("POST", "/v1/recommendations", {**request, "cursor": cursor})

    def _browse(self) -> None:
        view = self._random.choice(["similar", "audience", "photos"])
        self._ask("GET", f"/v1/restaurants/{self._random.choice(self._restaurants)}/{view}")

    def _search_words(self) -> None:
        self._ask("GET", f"/v1/search?q={quote(self._random.choice(list(CUISINES)))}&user_id={self._user()}")

    def _act_on_a_list(self, user_id: str | None = None) -> None:
        """Sends an unrated event of the kind that is next in turn, at a restaurant that a list has shown."""
        user_id = user_id or self._user()
        reply = self._ask("POST", "/v1/recommendations", {"user_id": user_id, "include_visited": True})[1]
        shown = [item["restaurant_id"] for item in reply.get("items", ())]
        kind = min((kind for kind in KINDS if kind != "review"), key=self.kinds.__getitem__)
        event = {
            "restaurant_id": self._random.choice(
                [id_ for id_ in shown if id_ in self._restaurants] or ["r1"]
            ),
            "type": kind,
            "event_id": next(self._names),
            "request_id": reply.get("request_id"),
            "date": self._random.choice([None, self._moment()]),
            "value": self._random.randint(8, 80) if kind == "order" else None,
        }
        self._send(user_id, event)

    def _cancel(self) -> None:
        if sent := self._standing(("order", "booking")):
            user_id, event = self._random.choice(sent)
            self._send(user_id, {**event, "status": self._random.choice(["cancelled", "refunded"])})

    def _send_again(self) -> None:
        if sent := self._standing(KINDS):
            self._send(*self._random.choice(sent))

    def _send(self, user_id: str, event: dict[str, Any]) -> None:
        self._write("POST", "/v1/feedback", {"events": [{"user_id": user_id, **event}]})
        self._events[user_id][event["event_id"]] = event
        self.kinds[event.get("status", event["type"])] += 1

    def _standing(self, kinds: Sequence[str]) -> list[tuple[str, dict[str, Any]]]:
        return [
            (user_id, event)
            for user_id, events in self._events.items()
            for event in events.values()
            if event and event["type"] in kinds and "status" not in event
        ]

    def _sign_in(self) -> None:
        """Acts under an anonymous id, which is then merged into an account."""
        self._act_on_a_list(anonymous_id := next(self._names))
        self._write("POST", f"/v1/users/{(user_id := self._user())}/merge", {"anonymous_id": anonymous_id})
        self._events[user_id] |= self._events.pop(anonymous_id)
        self._present[f"/v1/users/{anonymous_id}"] = False

    def _put_preferences(self) -> None:
        liked, excluded = self._random.sample(list(CUISINES), 2)
        fields = {"categories": [liked], "exclude_categories": [excluded]}
        self._put("PUT", f"/v1/users/{self._user()}/preferences", fields)

    def _patch_restaurant(self) -> None:
        fields = {
            "closed": self._random.random() < 0.2,
            "address": f"{self._random.randint(1, 99)} High Street",
        }
        self._put("PATCH", f"/v1/restaurants/{self._random.choice(self._own_restaurants)}", fields)

    def _put_rule(self) -> None:
        actions = [{"action": "pin", "position": 2}, {"action": "boost", "factor": 3}, {"action": "block"}]
        rule = {
            "restaurant_ids": self._random.sample(self._own_restaurants, 2),
            **self._random.choice(actions),
        }
        self._put("PUT", self._rule, rule)
        self._present[self._rule] = True

    def _put(self, method: str, path: str, fields: dict[str, Any]) -> None:
        self._write(method, path, fields)
        self._fields[path] = fields

    def _score(self) -> None:
        restaurants = self._random.sample(self._restaurants, 20)
        self._ask("POST", "/v1/scores", {"user_id": self._user(), "restaurant_ids": restaurants})

    def _search(self) -> None:
        self._ask("POST", "/v1/search", self._photo())

    def _review(self, **extra: str) -> None:
        user_id = next(self._names) if self._random.random() < 0.1 else self._user()
        restaurant, rating = self._random.choice(self._restaurants), self._random.randint(1, 5)
        event = {"user_id": user_id, "restaurant_id": restaurant, "rating": rating, **extra}
        self._write("POST", "/v1/feedback", {"events": [{**event, "text": f"I give it {rating}."}]})
        self.kinds["review"] += 1
        self._ratings.setdefault(user_id, {})[restaurant] = rating

    def _review_with_photo(self) -> None:
        self._review(photo=base64.b64encode(self._photo()).decode())

    def _delete_review(self) -> None:
        ratings = self._ratings[user_id := self._user()]
        if restaurant := next((restaurant for restaurant, rating in ratings.items() if rating), None):
            self._write("DELETE", f"/v1/users/{user_id}/reviews/{restaurant}")
            ratings[restaurant] = None
            for event_id, event in self._events[user_id].items():
                if event and event["restaurant_id"] == restaurant:
                    self._events[user_id][event_id] = None

    def _erase(self) -> None:
        self._write("DELETE", path := f"/v1/users/{(user_id := self._user())}")
        del self._ratings[user_id]
        self._events.pop(user_id, None)
        self._fields.pop(f"{path}/preferences", None)
        self._present[path] = False

    def _put_restaurant(self) -> None:
        self._write(
            "PUT", path := f"/v1/restaurants/{next(self._names)}", {"categories": "Tapas", "price": 2}
        )
        self._present[path] = True

    def _upload(self) -> None:
        album = f"/v1/restaurants/{self._random.choice(self._restaurants)}/photos"
        self._present[f"{album}/{self._write('POST', album, self._photo()).get('photo_id')}"] = True

    def _delete_something(self) -> None:
        if paths := [path for path, present in self._present.items() if present]:
            self._write("DELETE", path := self._random.choice(paths))
            self._fields.pop(path, None)
            self._present[path] = False

    def _check_a_user(self) -> None:
        self._check(self._user())

    def _check(self, user_id: str) -> list[bool]:
        record = self._ask("GET", f"/v1/users/{user_id}", expected=(200, 404))[1]
        held = {review["restaurant_id"]: review["rating"] for review in record.get("reviews", ())}
        right = [held.get(restaurant) == rating for restaurant, rating in self._ratings[user_id].items()]
        for event_id, sent in self._events[user_id].items():
            found = [
                _essentials(each) for each in record.get("events", ()) if each.get("event_id") == event_id
            ]
            right.append(found == ([_essentials(sent)] if sent else []))
        if not all(right):
            self.faults.append(f"{user_id} sent {self._ratings[user_id], self._events[user_id]}: {record}")
        return right

    def _moment(self) -> str:
        return (datetime.now(UTC) - timedelta(minutes=self._random.randint(0, 10))).isoformat()

    def _user(self) -> str:
        return self._random.choice(list(self._ratings))

    def _photo(self) -> bytes:
        dish = draw_dish(self._random.choice(list(CUISINES)), self._random.random(), self._pixels)
        dish.save(file := io.BytesIO(), "JPEG")
        return file.getvalue()

    def _write(self, method: str, path: str, body: object = None) -> Any:
        self.writes += 1
        return self._ask(method, path, body)[1]

    def _ask(
        self, method: str, path: str, body: object = None, expected: tuple[int, ...] = (200,)
    ) -> tuple[int, Any]:
        """Sends a request, and repeats it if a killed worker drops the connection."""
        content = body if isinstance(body, bytes) or body is None else json.dumps(body).encode()
        headers = {"Content-Type": "image/jpeg" if isinstance(body, bytes) else "application/json"}
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                self._connection.request(method, path, content, headers)
                reply = self._connection.getresponse()
                answer = reply.read()
                break
            except (ConnectionError, http.client.HTTPException):
                if time.monotonic() > deadline:
                    raise
                self.statuses[0] += 1
                self._connection.close()
                expected += (404,) if method == "DELETE" else ()  # the first one may have been done
                time.sleep(0.1)
        self.statuses[reply.status] += 1
        if reply.status not in expected:
            self.faults.append(f"{method} {path}: {reply.status} {answer[:300]!r}")
        if self._random.random() < 0.02:  # so that a new worker gets its share
            self._connection.close()
        return reply.status, json.loads(answer) if "json" in reply.headers["Content-Type"] else {}


def _essentials(event: dict[str, Any]) -> list[Any]:
    return [event.get(name) for name in ("restaurant_id", "type", "status", "value", "request_id")]
