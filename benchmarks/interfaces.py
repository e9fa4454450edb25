"""Times each feature for one caller, small and large: over HTTP and as a command, beside Python."""

import http.client
import json
import random
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import megusta
from benchmarks import homes
from benchmarks.server import serving
from benchmarks.table import Row
from megusta_embeddings.files import photo_files
from megusta_recommender.api.recommender import Recommender
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.version import Version

SECONDS = 0.7  # for each feature through each interface
PAGED_USERS, COMMAND_RUNS = 1000, 5


class Call(NamedTuple):
    """Describes one use of a feature, both ways."""

    in_python: Callable[[], Any]
    method: str
    path: str
    body: bytes = b""
    content_type: str = "application/json"


Interface = Callable[[Call], Any]
Features = Iterator[tuple[str, Callable[[], Call]]]


class Caller:
    """Makes calls with random arguments. Users take turns, so that no list comes from what was kept."""

    def __init__(self, recommender: Recommender, version: Version) -> None:
        self.recommender, self.rng, self._ids = recommender, random.Random(0), list(version.restaurant_ids)
        self.user = cycle(self.rng.sample(list(version.user_ids), len(version.user_ids))).__next__

    def restaurants(self, count: int) -> list[str]:
        return self.rng.choices(self._ids, k=count)

    def call(self, route: str, method: Callable[..., object], *ids: str, **body: Any) -> Call:
        verb, path = route.format(*(quote(id_, safe="") for id_ in ids)).split()
        content = json.dumps(body).encode() if verb in ("POST", "PUT", "PATCH") else b""
        return Call(partial(method, *ids, **body), verb, f"/v1/{path}", content)

    def listed(self, **body: Any) -> Call:
        return self.call("POST recommendations", self.recommender.recommend, **body)


def run(data: Path) -> list[Row]:
    """Measures on the set with the most events, and what needs photos on the set with the most of those."""
    largest, photographed = homes.largest_set(data), homes.most_photographed(data)
    with interfaces(largest) as (caller, over_http):
        pages = [further_page(caller, *each) for each in (("HTTP", over_http), ("Python", in_python))]
        rows = compare(features(caller), over_http)
    if photographed:
        with interfaces(photographed) as (caller, over_http):
            rows += compare(photo_features(caller, photo_files(photographed / "photos")), over_http)
    return [*rows, *pages, *commands(photographed or largest)]


@contextmanager
def interfaces(folder: Path) -> Iterator[tuple[Caller, Interface]]:
    home = homes.private_copy(homes.trained(folder))
    with (
        serving(home) as server,
        closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection,
        closing(megusta.load(home)) as recommender,
    ):

        def over_http(call: Call) -> bytes:
            connection.request(call.method, call.path, call.body, {"Content-Type": call.content_type})
            if (said := (reply := connection.getresponse()).read()) and reply.status != 200:
                raise RuntimeError(f"{call.path} failed: {said!r}")
            return said

        yield Caller(recommender, Home(home).current()), over_http


def in_python(call: Call) -> Any:
    return call.in_python()


def compare(features: Features, over_http: Interface) -> list[Row]:
    return [
        Row(work, median(over_http, draw), "in Python", median(in_python, draw), "ms over HTTP")
        for work, draw in features
    ]


def timed(use: Interface, call: Call) -> tuple[float, Any]:
    """Returns the milliseconds and the reply."""
    start = time.perf_counter()
    reply = use(call)
    return 1000 * (time.perf_counter() - start), reply


def median(use: Interface, draw: Callable[[], Call]) -> float:
    use(draw())
    times: list[float] = []
    while sum(times) < 1000 * SECONDS or len(times) < 5:
        times.append(timed(use, draw())[0])
    return statistics.median(times)


def further_page(caller: Caller, name: str, use: Interface) -> Row:
    """Asks for each user's first page, and then for their second."""
    times = []
    for _ in range(PAGED_USERS):
        first, reply = timed(use, caller.listed(user_id=(user_id := caller.user())))
        cursor = json.loads(reply)["next"] if isinstance(reply, bytes) else reply.next
        times.append((first, timed(use, caller.listed(user_id=user_id, cursor=cursor))[0]))
    first, second = map(statistics.median, zip(*times, strict=True))
    return Row(f"a second page (kept), by {name}", second, "the first", first, "ms", at_most=0.5)


def commands(folder: Path) -> Iterator[Row]:
    home = homes.private_copy(homes.trained(folder))
    lines = {
        "recommend --user": ["recommend", "--user", Home(home).current().user_ids[0], "--home", home],
        "versions": ["versions", "--home", home],
        "check": ["check", folder],
        "backup": ["backup", backup := home.with_suffix(".tar"), "--home", home],
    }
    for work, words in lines.items():
        runs = []
        for _ in range(COMMAND_RUNS):
            runs.append((homes.command(*words).seconds, homes.command("--help").seconds))
            backup.unlink(missing_ok=True)
        ours, help_ = map(statistics.median, zip(*runs, strict=True))
        goal = 2 if words[0] == "recommend" else None
        yield Row(f"`megusta {work}`", ours, "printing its help", help_, "seconds", at_most=goal)


def features(caller: Caller) -> Features:
    recommender, call, listed, user = caller.recommender, caller.call, caller.listed, caller.user

    def restaurant() -> str:
        return caller.restaurants(1)[0]

    def scores(count: int) -> Call:
        return call(
            "POST scores", recommender.scores, user_id=user(), restaurant_ids=caller.restaurants(count)
        )

    def feedback(count: int) -> Call:
        events = [{"user_id": user(), "restaurant_id": each} for each in caller.restaurants(count)]
        return call("POST feedback", recommender.feedback, events=events)

    def rule() -> Call:
        return call(
            "PUT rules/{}", recommender.put_rule, "ban", action="block", restaurant_ids=[restaurant()]
        )

    yield "a list of 10", lambda: listed(user_id=user())
    yield "a list of 1,000", lambda: listed(user_id=user(), limit=1000)
    yield "a group of 5", lambda: listed(user_ids=[user() for _ in range(5)])
    yield "`diversity`", lambda: listed(user_id=user(), diversity=0.5)
    yield "`explain`", lambda: listed(user_id=user(), explain=True)
    yield "`only_visited`", lambda: listed(user_id=user(), only_visited=True)
    yield "20 scores", lambda: scores(20)
    yield "10,000 scores", lambda: scores(10_000)
    yield "similar restaurants", lambda: call("GET restaurants/{}/similar", recommender.similar, restaurant())
    yield "an audience", lambda: call("GET restaurants/{}/audience", recommender.audience, restaurant())
    yield "a user's record", lambda: call("GET users/{}", recommender.user, user())
    yield "the log's rates", lambda: call("GET health", recommender.health)
    yield "storing a review", lambda: feedback(1)
    yield "storing 1,000", lambda: feedback(1000)
    yield "an edit", lambda: call("PATCH restaurants/{}", recommender.patch_restaurant, restaurant(), price=2)
    yield "a rule", rule
    yield "an erasure", lambda: call("DELETE users/{}", recommender.erase_user, user())


def photo_features(caller: Caller, photos: list[Path]) -> Features:
    recommender = caller.recommender

    def search() -> Call:
        photo = caller.rng.choice(photos).read_bytes()
        return Call(lambda: recommender.search(photo), "POST", "/v1/search", photo, "image/jpeg")

    yield (
        "a restaurant's photos",
        lambda: caller.call("GET restaurants/{}/photos", recommender.photos, *caller.restaurants(1)),
    )
    yield "a search by photo", search
