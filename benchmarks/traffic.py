"""Defines a client that reads and writes at random, and keeps its own record of what was acknowledged."""

import base64
import http.client
import io
import itertools
import json
import random
import time
from collections import Counter
from collections.abc import Iterator
from threading import Event
from typing import Any

import numpy as np

from benchmarks.server import PATIENCE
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
        self._present: dict[str, bool] = {}  # by the path of a restaurant, a photo or an erased user

    def work(self, port: int, interval: float, done: Event) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
        mix = {
            self._recommend: 550,
            self._score: 150,
            self._review: 220,
            self._check_a_user: 50,
            self._delete_review: 8,
            self._erase: 4,
            self._put_restaurant: 4,
            self._upload: 4,
            self._review_with_photo: 2,
            self._delete_something: 4,
            self._search: 4,
        }
        due = time.monotonic()
        while not done.wait((due := max(due + interval, time.monotonic())) - time.monotonic()):
            self._random.choices(list(mix), list(mix.values()))[0]()

    def audit(self, port: int) -> Iterator[bool]:
        """Tells for each review, restaurant, photo and erasure whether it is as acknowledged."""
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
        for user_id in self._ratings:
            yield from self._check(user_id)
        for path, present in self._present.items():
            yield self._ask("GET", path, expected=(200,) if present else (404,))[0] == (
                200 if present else 404
            )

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

    def _score(self) -> None:
        restaurants = self._random.sample(self._restaurants, 20)
        self._ask("POST", "/v1/scores", {"user_id": self._user(), "restaurant_ids": restaurants})

    def _search(self) -> None:
        self._ask("POST", "/v1/search", self._photo())

    def _review(self, **extra: str) -> None:
        user_id = next(self._names) if self._random.random() < 0.1 else self._user()
        restaurant, rating = self._random.choice(self._restaurants), self._random.randint(1, 5)
        event = {"user_id": user_id, "restaurant_id": restaurant, "rating": rating, **extra}
        self._write("POST", "/v1/feedback", {"events": [event]})
        self._ratings.setdefault(user_id, {})[restaurant] = rating

    def _review_with_photo(self) -> None:
        self._review(photo=base64.b64encode(self._photo()).decode())

    def _delete_review(self) -> None:
        ratings = self._ratings[user_id := self._user()]
        if restaurant := next((restaurant for restaurant, rating in ratings.items() if rating), None):
            self._write("DELETE", f"/v1/users/{user_id}/reviews/{restaurant}")
            ratings[restaurant] = None

    def _erase(self) -> None:
        self._write("DELETE", path := f"/v1/users/{(user_id := self._user())}")
        del self._ratings[user_id]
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
            self._present[path] = False

    def _check_a_user(self) -> None:
        self._check(self._user())

    def _check(self, user_id: str) -> list[bool]:
        reviews = self._ask("GET", f"/v1/users/{user_id}", expected=(200, 404))[1].get("reviews", ())
        held = {review["restaurant_id"]: review["rating"] for review in reviews}
        right = [held.get(restaurant) == rating for restaurant, rating in self._ratings[user_id].items()]
        if not all(right):
            self.faults.append(f"{user_id} sent {self._ratings[user_id]}, and holds {held}")
        return right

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
