"""Times each feature for one caller, small and large: over HTTP and as a command, beside Python."""

import http.client
import json
import random
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import closing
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

SECONDS = 0.7  # for each feature through each interface


class Call(NamedTuple):
    """Describes one use of a feature, both ways."""

    in_python: Callable[[], object]
    method: str
    path: str
    body: bytes = b""
    content_type: str = "application/json"


def run(data: Path) -> list[Row]:
    """Measures on the set with the most photos."""
    folder = homes.most_photographed(data) or homes.data_sets(data)[0]
    home, name, rows = homes.private_copy(homes.trained(folder)), folder.parent.name, []
    with (
        serving(home) as server,
        closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection,
        closing(megusta.load(home)) as recommender,
    ):

        def over_http(call: Call) -> None:
            connection.request(call.method, call.path, call.body, {"Content-Type": call.content_type})
            if (said := (reply := connection.getresponse()).read()) and reply.status != 200:
                raise RuntimeError(f"{call.path} failed: {said!r}")

        for work, draw in features(recommender, Home(home), photo_files(folder / "photos")):
            ours, python = median(over_http, draw), median(lambda call: call.in_python(), draw)
            rows.append(Row(f"{work}, on {name} over HTTP", ours, "in Python", python, "ms"))
    start_up, user = homes.command("--help").seconds, Home(home).current().user_ids[0]
    commands = {
        "recommend --user": ["recommend", "--user", user, "--home", home],
        "versions": ["versions", "--home", home],
        "check": ["check", folder],
        "backup": ["backup", home.with_suffix(".tar"), "--home", home],
    }
    return rows + [
        Row(f"`megusta {work}` on {name}", homes.command(*words).seconds, "printing its help", start_up, "s")
        for work, words in commands.items()
    ]


def median(use: Callable[[Call], object], draw: Callable[[], Call]) -> float:
    """Returns the median time, in milliseconds."""
    use(draw())
    times: list[float] = []
    while sum(times) < SECONDS or len(times) < 5:
        call, start = draw(), time.perf_counter()
        use(call)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def features(
    recommender: Recommender, home: Home, photos: list[Path]
) -> Iterator[tuple[str, Callable[[], Call]]]:
    rng, version = random.Random(0), home.current()

    def user() -> str:
        return version.user_ids[rng.randrange(len(version.user_ids))]

    def restaurants(count: int) -> list[str]:
        return [version.restaurant_ids[rng.randrange(len(version.restaurant_ids))] for _ in range(count)]

    def post(path: str, method: Callable[..., object], **body: Any) -> Call:
        return Call(lambda: method(**body), "POST", f"/v1/{path}", json.dumps(body).encode())

    def get(path: str, method: Callable[[str], object], id_: str) -> Call:
        return Call(lambda: method(id_), "GET", f"/v1/{path.format(quote(id_, safe=''))}")

    def listed(**body: Any) -> Call:
        return post("recommendations", recommender.recommend, **body)

    def scores(count: int) -> Call:
        return post("scores", recommender.scores, user_id=user(), restaurant_ids=restaurants(count))

    def search() -> Call:
        photo = rng.choice(photos).read_bytes()
        return Call(lambda: recommender.search(photo), "POST", "/v1/search", photo, "image/jpeg")

    def feedback(count: int) -> Call:
        events = [{"user_id": user(), "restaurant_id": restaurant} for restaurant in restaurants(count)]
        return post("feedback", recommender.feedback, events=events)

    yield "a list of 10", lambda: listed(user_id=user())
    yield "a list of 1,000", lambda: listed(user_id=user(), limit=1000)
    yield "a list for a group of 5", lambda: listed(user_ids=[user() for _ in range(5)])
    yield "a list with `diversity`", lambda: listed(user_id=user(), diversity=0.5)
    yield "a list with `explain`", lambda: listed(user_id=user(), explain=True)
    yield "20 scores", lambda: scores(20)
    yield "10,000 scores", lambda: scores(10_000)
    yield "similar restaurants", lambda: get("restaurants/{}/similar", recommender.similar, *restaurants(1))
    yield "a restaurant's photos", lambda: get("restaurants/{}/photos", recommender.photos, *restaurants(1))
    yield "all on a user", lambda: get("users/{}", recommender.user, user())
    if photos:
        yield "a search by photo", search
    yield "storing a review", lambda: feedback(1)
    yield "storing 1,000 reviews", lambda: feedback(1000)
