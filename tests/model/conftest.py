"""Seeded random data for the kernels' tests, with every awkward case that a request can bring."""

from dataclasses import replace

import numpy as np
import pytest

from megusta_recommender.core.arrays import starts_of, unit
from megusta_recommender.core.catalogue import Catalogue, positions_km
from megusta_recommender.core.embeddings import Embeddings
from megusta_recommender.core.event_log import EventLog
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.query import Histories, Query
from megusta_recommender.core.recent_events import RecentEvents
from megusta_recommender.data.dataset import BOOKING, KINDS, Events, RatingScale

CITIES, PER_CITY = 4, 110
TRAINED = CITIES * PER_CITY
ADDED = 300  # restaurants, after training


def random_catalogue(rng, city):
    """Some restaurants lack a position, a name, text or photos, and some share a name."""
    size = len(city)
    degrees = np.column_stack([40 + 0.2 * city, np.full(size, -3.0)]) + rng.normal(0, 0.01, (size, 2))
    degrees[rng.random(size) < 0.1] = np.nan
    chain = np.where(rng.random(size) < 0.2, -1, rng.integers(150, size=size))
    text, photos = (
        unit(rng.normal(size=(size, width)) * (rng.random((size, 1)) < 0.8)) for width in (12, 40)
    )
    return Catalogue(positions_km(degrees), chain.astype(np.int32), city.astype(np.int32), text, photos)


def random_histories(rng, visits, unrated, undated):
    """`visits` has each person's restaurants. `unrated` and `undated` are shares, for all or for each."""
    lengths = np.array(list(map(len, visits)))
    unrated, undated = (np.broadcast_to(share, len(visits)).repeat(lengths) for share in (unrated, undated))
    rating = np.where(rng.random(lengths.sum()) < unrated, np.nan, rng.integers(-3, 2, lengths.sum()) / 4)
    days = [np.sort(rng.uniform(18_000, 19_000, length)) for length in lengths]
    day = np.where(rng.random(lengths.sum()) < undated, np.nan, np.concatenate(days))
    return Histories(starts_of(lengths), np.concatenate(visits).astype(np.int32), rating.astype("f"), day)


def random_embeddings(interactions):
    rng, learned = np.random.default_rng(0), interactions.counts[:, None] > 0
    return Embeddings(*(unit(rng.normal(size=(interactions.rows, 12)) * learned) for _ in range(2)))


def random_log(rng, restaurants, undated):
    """Events of every kind in 200 days, of which some are rated, some undated, and some have no hour."""
    user, size = np.arange(len(restaurants)).repeat(list(map(len, restaurants))), sum(map(len, restaurants))
    kind = rng.choice(len(KINDS), size, p=[0.1, 0.25, 0.35, 0.1, 0.1, 0.05, 0.05]).astype(np.int8)
    rating = np.where((kind <= BOOKING) & (rng.random(size) < 0.15), rng.integers(1, 6, size), np.nan)
    day = np.where(rng.random(size) < undated, np.nan, rng.uniform(18_800, 19_000, size))
    utc_offset = np.where(np.isnan(day), np.nan, rng.choice([-5, 5.5, np.nan], size, p=[0.6, 0.3, 0.1]))
    columns = (
        np.concatenate(restaurants).astype(np.int32),
        rating.astype("f"),
        day,
        kind,
        utc_offset.astype("f"),
    )
    return EventLog.of(Events(user.astype(np.int32), *columns), len(restaurants))


@pytest.fixture(scope="session")
def learn_embeddings():
    return random_embeddings


@pytest.fixture(scope="session")
def interactions():
    """Four regions, each with ten restaurants that have no review."""
    rng = np.random.default_rng(0)
    catalogue = random_catalogue(rng, np.arange(TRAINED) // PER_CITY)
    visits = []
    for user in range(600):
        members = user % CITIES * PER_CITY + np.arange(PER_CITY - 10)
        # By content, so that the content regressions have something to find.
        appeal = catalogue.photo_features[members, :2] + catalogue.text_features[members, :2]
        appeal = appeal @ rng.normal([4, 0], 6) + rng.gumbel(size=len(members))
        visits.append(members[np.argsort(-appeal)[: rng.integers(1, 25)]])
    histories = random_histories(rng, visits, 0.2, 0.1)
    histories.centred_rating[catalogue.text_features[histories.restaurant, 0] > 0.3] = 0.25
    log = random_log(rng, [rng.choice(own, 3 * len(own)) for own in visits], 0.05)
    interactions = Interactions(histories, catalogue, 0, log, random_embeddings)
    assert len(interactions.regions) == CITIES
    return interactions


@pytest.fixture(scope="session")
def catalogue(interactions):
    """As it is served, with restaurants that were added after training."""
    rng = np.random.default_rng(1)
    added = random_catalogue(rng, rng.integers(CITIES, size=ADDED))
    return interactions.catalogue.with_rows(TRAINED + np.arange(ADDED), added)


@pytest.fixture(scope="session")
def query():
    rng, local, anywhere = np.random.default_rng(2), np.arange(PER_CITY), np.arange(TRAINED + ADDED)
    people = [  # the restaurants to draw from, how many, and the shares without a rating and without a date
        (local, 0, 0, 0),
        (local, 1, 0, 0),
        (local, 3, 1, 0),
        (local + PER_CITY, 8, 0, 1),
        (local, 0, 0, 0),
        (local, 20, 0.3, 0.3),
        (anywhere[: 2 * PER_CITY], 7, 0, 0),
        (anywhere[TRAINED:], 2, 0, 0),
        (anywhere, 45, 0.3, 0.3),
        (anywhere, 560, 0.3, 0.3),  # longer than signals read
    ]
    pools, lengths, unrated, undated = zip(*people, strict=True)
    visits = [rng.permutation(pool)[:length] for pool, length in zip(pools, lengths, strict=True)]
    return Query(random_histories(rng, visits, unrated, undated), np.full(len(people), -1))


@pytest.fixture(scope="session")
def log():
    """Ten people's events. The last has more than are read."""
    rng, sizes = np.random.default_rng(4), [0, 1, 2, 5, 0, 30, 60, 100, 300, 1600]
    pools = [rng.integers(TRAINED + ADDED, size=3 + size // 5) for size in sizes]
    return random_log(rng, [rng.choice(pool, size) for pool, size in zip(pools, sizes, strict=True)], 0.05)


@pytest.fixture(scope="session")
def moments():
    """Each of those people's day, of which two have later events, and their offset."""
    day = 19_000 + np.array([1.2, 0.5, 3.7, 40.1, 2.9, 0.01, -50.4, 5.5, -0.3, 0.2])
    return day, np.array([2, -5, np.nan, -5, np.nan, -5, 5.5, np.nan, -5, -5], np.float32)


@pytest.fixture(scope="session")
def query_with_events(log, moments, catalogue):
    """Those people, of whom some have a position."""
    starts, ends = log.offsets[:-1], log.offsets[1:]
    query = Query(Histories.between(log, starts, ends, RatingScale()), np.full(len(log), -1))
    position = catalogue.position[: len(log)] * (np.arange(len(log)) % 3 < 2)[:, None]
    return replace(query.with_events(RecentEvents.of(log, starts, ends, *moments)), position=position)


@pytest.fixture(scope="session")
def own_candidates(log, candidates):
    """As `candidates`, but beginning with restaurants of each person's events."""
    rows = candidates.copy()
    for person, own in enumerate(rows):
        known = log.of_person(person).restaurant[::-1][:40]
        own[: len(known)] = known
    return rows


@pytest.fixture(scope="session")
def candidates(query):
    """[people, 61]: runs of one region and of many, visited and added restaurants, repeats and padding."""
    rng = np.random.default_rng(3)
    rows = rng.integers(TRAINED + ADDED, size=(len(query), 61)).astype(np.int32)
    rows[:, :30] = np.sort(rng.integers(2 * PER_CITY, size=(len(query), 30)))
    rows[:, 30] = rows[:, 2]
    for person, own in enumerate(rows):
        visited = query.histories.take(np.array([person])).restaurant[-4:]
        own[31 : 31 + len(visited)], own[len(own) - person :] = visited, -1
    return rows
