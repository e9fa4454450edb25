"""Seeded random data for the kernels' tests, with every awkward case that a request can bring."""

import numpy as np
import pytest

from megusta_recommender.core.arrays import starts_of, unit
from megusta_recommender.core.catalogue import Catalogue, positions_km
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.query import Histories, Query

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
    interactions = Interactions(histories, catalogue, 0)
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
