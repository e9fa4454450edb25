"""Every column of every signal against its formula in plain NumPy.

A formula takes the fitted signal, one person's reviews, their candidates and the catalogue, and returns the
columns by name, each [candidates] or one number.
"""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.special import logit

from megusta_recommender.core.arrays import unit
from megusta_recommender.core.catalogue import EARTH_RADIUS_KM, within_reach
from megusta_recommender.signals import SIGNALS, base
from megusta_recommender.signals.feature_set import FeatureSet

SUFFIXES = {"": "visited", "_liked": "liked", "_recent": "recent"}


@dataclass
class Person:
    """The reviews that signals read, and the ways to weigh them."""

    rows: np.ndarray
    rating: np.ndarray
    last_day: float
    weights: dict

    @classmethod
    def of(cls, query, person, expected_rating):
        own = query.histories.take(np.array([person]))
        rows, rating, day = (each[-500:] for each in (own.restaurant, own.centred_rating, own.day))
        last_day, rated = np.fmax.reduce(day, initial=np.nan), ~np.isnan(rating)
        visited, liked = np.ones(len(rows)), 1.0 - (rating < 0)
        recent = 0.5 ** np.nan_to_num((last_day - day) / 180)
        above = np.nan_to_num(rating - lookup(expected_rating, rows))
        residual = rated * (above - above.sum() / (rated.sum() + 3))
        weights = {"visited": visited, "liked": liked, "recent": recent, "residual": residual}
        return cls(rows, rating, last_day, weights | {"interest": (visited + liked + recent) / 3})


def lookup(table, rows):
    """A fitted table's last row stands for every restaurant that was added after training."""
    return table[np.minimum(rows, len(table) - 1)].astype(float)


def log_lift(weights, ratios, prior):
    return np.log((np.maximum(weights @ ratios, 0) + prior) / (weights.sum() + prior))


def squared_km(position, here, there):
    squares = np.square(position[here, None] - position[there]).sum(axis=2)
    located = position.any(axis=1)
    return np.where(located[here, None] & located[there], squares, 2 * EARTH_RADIUS_KM**2)


def same_region(region, person, candidates):
    theirs = lookup(region, candidates)
    return (lookup(region, person.rows)[:, None] == theirs) & (theirs >= 0)


def popularity(signal, person, candidates, catalogue):
    names = "visits", "likes", "few_reviews", "audience"
    columns = dict(zip(names, lookup(signal.table, candidates).T, strict=True))
    return columns | {"history": np.log1p(len(person.rows)), "no_history": len(person.rows) == 0}


def mainstream(signal, person, candidates, catalogue):
    user = lookup(signal.popularity, person.rows).sum() / (len(person.rows) + 3)
    match = user * lookup(signal.popularity, candidates)
    return {"user": user, "match": match, "diners": lookup(signal.diners, candidates)}


def trend(signal, person, candidates, catalogue):
    names = [f"visits_{days}" for days in (7, 30, 90, 365)]
    names += ["likes_60", "rating_90", "like_rate_365", "youth", "silence", "dated"]
    names += ["peers_45", "peers_180", "peers_like_rate"]
    peers = signal.peers[np.digitize(len(person.rows), [1, 3, 8, 20])]
    columns = dict(zip(names, lookup(np.hstack([signal.table, peers]), candidates).T, strict=True))
    return columns | {"absence": np.log1p(np.fmax(signal.today[0] - person.last_day, 0) / 30)}


def ratings(signal, person, candidates, catalogue):
    rated = ~np.isnan(person.rating)
    rating, count, recent = person.rating[rated], rated.sum(), person.weights["recent"][rated]
    expected, theirs = (lookup(signal.expected, rows).T for rows in (person.rows[rated], candidates))
    usual, columns = signal.expected[-1], {}
    measures = {"rating": rating, "like": rating >= 0, "love": rating > 0, "hate": rating < -0.3}
    for number, (name, values) in enumerate(measures.items()):
        bias = (values - expected[number]).sum() / (count + 3)
        columns |= {f"restaurant_{name}": theirs[number], f"user_{name}": bias}
        if name != "rating":
            columns[f"user_{name}_odds"] = logit(np.clip(usual[number] + bias, 0.01, 0.99))
    residual = person.weights["residual"][rated]
    deviation = np.sqrt((residual @ residual + 5 * signal.variance[0]) / (count + 5))
    slope = residual @ (expected[0] - usual[0]) / (count + 33)
    return columns | {
        "user_recent_rating": recent @ (rating - expected[0]) / (recent.sum() + 1),
        "user_discernment": 100 * slope * (theirs[0] - usual[0]),
        "user_deviation": np.log(deviation),
        "user_margin": (usual[0] + columns["user_rating"] + 0.125) / deviation,
        "restaurant_margin": lookup(signal.standing, candidates) / deviation,
    }


def neighbours(signal, person, candidates, catalogue):
    is_link = lookup(signal.linked, person.rows)[:, :, None] == candidates
    links = np.einsum("vlk,vlm->mvk", is_link, lookup(signal.weights, person.rows))
    columns = {}
    for measure, scaled in ("ease", 100 * links[0]), ("cosine", 20 * links[1]):
        for suffix, kind in (SUFFIXES | {"_residual": "residual"}).items():
            sums = person.weights[kind] @ scaled / np.sqrt(len(person.rows) + 1)
            columns[measure + suffix] = np.sign(sums) * np.log1p(abs(sums))
    return columns


def taste(signal, person, candidates, catalogue):
    local, weights = same_region(signal.region, person, candidates), person.weights
    own, theirs = (lookup(signal.factors, rows) for rows in (person.rows, candidates))
    own_norm, their_norm = (np.linalg.norm(each[:, 1:], axis=1) + 1e-3 for each in (own, theirs))
    particular = own[:, 1:] @ theirs[:, 1:].T * local
    similarity = np.maximum(particular / own_norm[:, None] / their_norm, 0) ** 2
    columns = {}
    for suffix, kind in SUFFIXES.items():
        columns["lift" + suffix] = log_lift(weights[kind], own @ theirs.T * local, 2)
        columns["broad_lift" + suffix] = log_lift(weights[kind], own[:, :16] @ theirs[:, :16].T * local, 2)
        columns["cosine" + suffix] = np.log(weights[kind] @ similarity / (weights[kind].sum() + 1) + 0.01)
    in_mean = weights["interest"] / np.sqrt(own_norm)
    in_mean /= np.linalg.norm(in_mean @ own[:, 1:]) + 1e-3
    return columns | {
        "cosine_residual": weights["residual"] @ similarity / (similarity.sum(axis=0) + 1),
        "direction": in_mean @ particular / their_norm,
        "diners": in_mean @ (own[:, 1:] @ lookup(signal.diners, candidates).T * local),
        "home_region": np.log((local.sum(axis=0) + 0.05) / (len(person.rows) + 0.05)),
    }


def crowd(signal, person, candidates, catalogue):
    local, interest = same_region(signal.region, person, candidates), person.weights["interest"]
    own, theirs = (lookup(signal.factors, rows) for rows in (person.rows, candidates))
    ranks = {"coarse": 8, "fine": 32}
    lifts = {name: interest @ (own[:, :rank] @ theirs[:, :rank].T * local) for name, rank in ranks.items()}
    return {name: np.log(lift.clip(0) / (interest.sum() + 2) + 0.3) for name, lift in lifts.items()}


def embedding(signal, person, candidates, catalogue):
    users = {
        name: person.weights[kind] @ lookup(signal.history, person.rows) for name, kind in SUFFIXES.items()
    }
    columns = {
        f"cosine{name}": lookup(signal.restaurants, candidates) @ unit(each) for name, each in users.items()
    }
    return columns | {"diners": lookup(signal.diners, candidates) @ unit(users[""])}


def distance(signal, person, candidates, catalogue):
    squares = squared_km(catalogue.position, person.rows, candidates)
    columns = {
        "nearest": np.log(squares.min(axis=0, initial=50**2) + 0.01),
        "unlocated": ~catalogue.position[candidates].any(axis=1),
    }
    for km, log_density in zip((0.2, 0.8, 3.2), signal.density.T, strict=True):
        ratios = (km**2 / (squares + km**2)) ** 2 / np.exp(lookup(log_density, person.rows))[:, None]
        columns[f"density_{km}"] = lookup(log_density, candidates)
        for suffix, kind in SUFFIXES.items():
            columns[f"near{suffix}_{km}"] = log_lift(person.weights[kind], ratios, 4)
    return columns


def chain(signal, person, candidates, catalogue):
    theirs = catalogue.chain[candidates]
    same = (catalogue.chain[person.rows, None] == theirs) & (theirs >= 0)
    branches, rating = lookup(signal.table, candidates).T
    return {
        "branches": branches,
        "chain_rating": rating,
        "own_visits": np.log1p(same.sum(axis=0)),
        "own_likes": np.log1p(person.weights["liked"] @ same),
        "own_residual": person.weights["residual"] @ same / (same.sum(axis=0) + 1),
        "chain_habit": lookup(signal.table[:, 0], person.rows).sum() / (len(person.rows) + 3),
    }


def content_affinity(signal, person, candidates, content):
    centred, weights, count = content - signal.centre, person.weights, len(person.rows) + 3
    directions = {
        kind: weights[kind] @ centred[person.rows] / count for kind in ("visited", "liked", "residual")
    }
    latent = (1 + weights["liked"]) @ lookup(signal.factors, person.rows) / count
    directions["taste"] = latent @ signal.to_factors
    directions["popularity"], directions["rating"] = signal.to_standing
    blank = ~content[candidates].any(axis=1)
    return {name: centred[candidates] @ each * ~blank for name, each in directions.items()} | {"blank": blank}


def cuisine(signal, person, candidates, catalogue):
    return content_affinity(signal, person, candidates, catalogue.text_features)


def photos(signal, person, candidates, catalogue):
    return content_affinity(signal, person, candidates, catalogue.photo_features)


FORMULAS = (
    popularity,
    mainstream,
    trend,
    ratings,
    neighbours,
    taste,
    crowd,
    embedding,
    distance,
    chain,
    cuisine,
    photos,
)


@pytest.fixture(scope="module")
def people(query, interactions):
    return [Person.of(query, person, interactions.expected_rating) for person in range(len(query))]


@pytest.mark.parametrize("name", [name for name, signal in SIGNALS.items() if not signal.reads_events])
def test_each_column_is_as_its_formula_says(name, interactions, catalogue, query, people, candidates):
    (formula,) = (each for each in FORMULAS if each.__name__ == name)
    features = FeatureSet.fit(interactions, {name: SIGNALS[name].default_settings})
    features = replace(features, catalogue=catalogue)
    signal, scores = features.signals[name], features.score(query, candidates)
    assert np.isfinite(scores).all()  # padding's too, as the ranker runs on it
    for person, own, found in zip(people, candidates, scores[..., features.spans[name]], strict=True):
        expected = formula(signal, person, own[own >= 0], catalogue)
        assert sorted(expected) == sorted(signal.columns)
        for column, values in zip(signal.columns, found[own >= 0].T, strict=True):
            np.testing.assert_allclose(values, expected[column], rtol=2e-4, atol=2e-5, err_msg=column)
    varies = np.ptp(scores[candidates >= 0], axis=0) > 1e-3
    assert {column for column, each in zip(features.columns, varies, strict=True) if not each} <= {
        "trend.dated"
    }


def test_reviews_are_weighed_as_their_formulas_say(query, people, candidates, interactions):
    batch = base.Batch.of(query, candidates, interactions.expected_rating)
    np.testing.assert_array_equal(batch.last_day, [person.last_day for person in people])
    for person, start, end in zip(people, batch.offsets[:-1], batch.offsets[1:], strict=True):
        np.testing.assert_array_equal(batch.visited[start:end], person.rows)
        for kind, expected in (person.weights | {"rating": person.rating}).items():
            found = batch.weights[start:end, getattr(base, kind.upper())]
            np.testing.assert_allclose(found, expected, atol=1e-6, err_msg=kind)


@pytest.mark.parametrize("km", [0.2, 25.0])
def test_what_is_within_reach_is_summed_by_its_nearness(catalogue, candidates, km):
    here, there = candidates[0], candidates[1, :40]
    shares = np.random.default_rng(0).random(len(there), np.float32)
    expected = (km**2 / (squared_km(catalogue.position, here, there) + km**2)) ** 2 @ shares
    np.testing.assert_allclose(within_reach(catalogue.position, here, there, shares, km), expected, rtol=1e-4)
