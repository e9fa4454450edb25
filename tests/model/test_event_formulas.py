"""All that is computed from people's events, against its formula in plain pandas and NumPy."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from megusta_recommender.core import recent_events
from megusta_recommender.core.catalogue import EARTH_RADIUS_KM, Catalogue, positions_km
from megusta_recommender.core.event_log import EventLog
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.nearness import NearnessCurve
from megusta_recommender.core.query import Histories
from megusta_recommender.data.dataset import BOOKING, CLICK, DISMISS, ORDER, REVIEW, SAVE, Events, RatingScale
from megusta_recommender.ranking.returns import relevance_after_events, score_after_returns
from megusta_recommender.ranking.rising import UsualShares, relevance_after_rises
from megusta_recommender.signals import SIGNALS
from megusta_recommender.signals.feature_set import FeatureSet
from tests.model.test_signal_formulas import lookup, squared_km


def frame_of(log, person):
    return pd.DataFrame(
        {name: each for name, each in vars(log.of_person(person)).items() if name != "offsets"}
    )


def clock_of(day, utc_offset):
    """The hour, and the weekday of a day that begins at four."""
    local = pd.to_datetime(pd.Series(day + np.nan_to_num(utc_offset - 4) / 24), unit="D")
    return (day * 24 + utc_offset) % 24, local.dt.day_of_week.to_numpy(float)


@pytest.fixture(scope="module")
def recent(log, moments):
    """For each person, the events that are read, the newest first."""
    frames = []
    for person, today in enumerate(moments[0]):
        own = frame_of(log, person)[::-1].reset_index(drop=True)
        past, settling = own[~(own.day > today)], own[own.kind != CLICK].drop_duplicates("restaurant")
        parts = past[past.kind <= BOOKING][:1000], past[past.kind.isin([CLICK, SAVE])][:100]
        own = pd.concat([*parts, settling[settling.kind == DISMISS]]).sort_index().reset_index(drop=True)
        own["hour"], own["weekday"] = clock_of(own.day.to_numpy(), own.utc_offset.to_numpy())
        frames.append(own.assign(age=(today - own.day).clip(0).ffill().fillna(0)))
    return frames


def test_a_review_soon_after_a_visit_is_no_visit_of_its_own(log):
    for person in range(len(log)):
        for _, events in frame_of(log, person).groupby("restaurant"):
            days, expected = [], []
            for kind, day in zip(events.kind, events.day, strict=True):
                is_visit = kind <= BOOKING and (kind != REVIEW or not days or day - days[-1] >= 7)
                days += [day] * is_visit
                expected.append(len(days) * is_visit)
            assert events.visit_number.tolist() == expected


def test_the_latest_rating_counts_and_else_the_latest_visit(log):
    histories = Histories.between(log, log.offsets[:-1], log.offsets[1:], RatingScale())
    for person in range(len(log)):
        visits = frame_of(log, person).query("kind <= @BOOKING")
        by_rank = visits.sort_values("rating", key=pd.notna, kind="stable")
        expected, own = (
            by_rank.drop_duplicates("restaurant", keep="last").sort_index(),
            histories.take(np.array([person])),
        )
        np.testing.assert_array_equal(own.restaurant, expected.restaurant)
        np.testing.assert_array_equal(own.centred_rating, (expected.rating - 4) / 4)


def test_the_recent_events_are_the_latest_that_are_past_and_the_dismissals_that_stand(
    query_with_events, recent
):
    for (_, person), own in zip(query_with_events.chunks(1), recent, strict=True):
        np.testing.assert_array_equal(person.events.restaurant, own.restaurant)
        for name, expected in own.assign(is_rated=own.rating.notna()).items():
            if hasattr(recent_events, name.upper()):
                found = person.events.table[:, getattr(recent_events, name.upper())]
                np.testing.assert_allclose(found, expected.astype(float), 1e-5, 1e-5, err_msg=name)


def returns_since_rating(own, restaurant):
    there = own[own.restaurant == restaurant]
    return ((there.rating.notna().cumsum() == 0) & (there.visit_number > 1) & there.day.notna()).sum()


def test_three_returns_take_a_dislike_back(query_with_events, log, recent):
    given = Histories.between(log, log.offsets[:-1], log.offsets[1:], RatingScale())
    returns = np.array(
        list(map(returns_since_rating, [recent[each] for each in given.owner], given.restaurant))
    )
    taken_back = (given.centred_rating < 0) & (returns >= 3)
    np.testing.assert_array_equal(
        query_with_events.histories.centred_rating, np.where(taken_back, 0, given.centred_rating)
    )
    assert taken_back.any()


def test_clicks_and_saves_join_a_history_as_parts_of_a_visit(query_with_events, recent):
    tastes, weights = query_with_events.tastes()
    for person, own in enumerate(recent):
        missing = own.kind.map({CLICK: 0.75, SAVE: 0.4}).groupby(own.restaurant).prod(min_count=1).dropna()
        expected = (1 - missing.drop(own.restaurant[own.kind == DISMISS], errors="ignore")).to_dict()
        expected |= dict.fromkeys(query_with_events.histories.take(np.array([person])).restaurant, 1)
        found = dict(
            zip(tastes.restaurant[tastes.owner == person], weights[tastes.owner == person], strict=True)
        )
        assert found == pytest.approx(expected)
    assert (weights < 1).any()


class Visits:
    """One person's recent visits, with sums of their weights by candidate."""

    def __init__(self, own, candidates):
        self.frame = own[own.visit_number > 0].reset_index(drop=True)
        self.rows, self.age, self.order = (
            self.frame.restaurant.to_numpy(),
            self.frame.age.to_numpy(),
            self.frame.index.to_numpy(),
        )
        self.there = self.rows == candidates[:, None]

    def decay(self, half_life):
        return 0.5 ** ((self.age - self.age[:1]) / half_life)

    def at_hour(self, hour, width):
        apart = abs((self.frame.hour.to_numpy() - hour + 12) % 24 - 12)
        return np.nan_to_num(0.5 ** ((apart / width) ** 2))

    def share(self, weights, there=None):
        return np.log((self.there if there is None else there) @ weights / (weights.sum() + 0.5) + 0.005)


def habit(signal, own, person, candidates, catalogue):
    visits = Visits(own, candidates)
    there, count, lately = visits.there, visits.there.sum(axis=1), 0.5 ** (visits.order / 20)
    since, last = (np.where(there, each, 1e9).min(axis=1, initial=1e9) for each in (visits.age, visits.order))
    first = (there * visits.age).max(axis=1, initial=0)
    ratings = pd.Series(person.histories.centred_rating, person.histories.restaurant)
    of_visited = {
        "visited": 1,
        "once": count == 1,
        "days_since": np.log(since + 0.1),
        "days_since_first": np.log(first + 0.1),
        "visits_since": np.log1p(last),
        "today": 0.5 ** (4 * since),
        "overdue": np.log((since + 0.1) * np.maximum(count, 1) / (abs(first - since) + 7)),
        "own_rating": ratings.reindex(candidates).fillna(0).to_numpy(),
    }
    kinds = {"orders": ORDER, "bookings": BOOKING, "reviews": REVIEW}
    return {
        **{f"share_{days}": visits.share(visits.decay(days)) for days in (1.5, 7, 30, 120, 1000)},
        **{
            name: np.log1p((there & (visits.frame.kind.to_numpy() == kind)).sum(axis=1))
            for name, kind in kinds.items()
        },
        **{name: np.where(count > 0, column, 0) for name, column in of_visited.items()},
        **dict(zip(("return_rate", "recent_visits"), lookup(signal.table, candidates).T, strict=True)),
        "share_of_last_5": visits.share(0.5 ** (visits.order / 5)),
        "visits": np.log1p(count),
        "days_away": np.log(visits.age[:1] + 0.01).sum(),
        "activity": np.log1p(len(visits.rows)),
        "novelty": np.log((0.5 + lately @ (visits.frame.visit_number == 1)) / (1 + lately.sum())),
    }


def clock(signal, own, person, candidates, catalogue):
    visits, (hour, weekday, utc_hour) = Visits(own, candidates), person.events.clock[0]
    then, recency = visits.frame.weekday.to_numpy(), visits.decay(60)
    near, roughly, same_kind = visits.at_hour(hour, 1), visits.at_hour(hour, 3), then // 5 == weekday // 5
    weights = {
        "hour": recency * near,
        "part_of_day": recency * roughly,
        "kind_of_day": recency * same_kind,
        "weekday": recency * (then == weekday),
        "weekday_and_hour": recency * (then == weekday) * roughly,
        "kind_of_day_and_hour": visits.decay(20) * same_kind * (near + roughly) / 2,
    }
    usual = visits.there @ recency / (recency.sum() + 1e-9)
    hours = (
        utc_hour + lookup(signal.utc_offset, candidates) if np.isnan(hour) else np.full(len(candidates), hour)
    )
    curves = lookup(signal.hours, candidates)
    return {
        **{name: visits.share(each) for name, each in weights.items()},
        **{
            f"{name}_lift": np.log((visits.there @ each + 0.3) / (usual * each.sum() + 0.3))
            for name, each in weights.items()
        },
        "everyones_hour": [
            np.interp(at, range(0, 24, 2), curve, period=24) for at, curve in zip(hours, curves, strict=True)
        ],
        "everyones_weekday": lookup(signal.weekdays, candidates)[:, int(weekday)],
    }


def sequence(signal, own, person, candidates, catalogue):
    visits = Visits(own, candidates)
    rows, hour = visits.rows, person.events.clock[0, 0]
    if not len(rows):
        return {name: np.log(0.005) * ("after" in name or "near" in name) for name in signal.columns}

    def near(here, there):
        return (0.25 / (squared_km(catalogue.position, here, there) + 0.25)) ** 2

    before, two_before = np.append(rows[1:], -1), np.append(rows[2:], [-1, -1])[: len(rows)]
    recency, at_hour = visits.decay(90) * (before >= 0), visits.at_hour(hour, 2)
    after_gap = 0.5 ** np.log((visits.age[0] + 0.01) / (np.diff(visits.age, append=1e4) + 0.01)) ** 2
    same = recency * (before == rows[0])
    nearby = np.maximum(same, recency * near(rows[:1], before)[0])
    shares = {
        "after_last": same,
        "after_last_lately": same * visits.decay(14),
        "after_last_and_gap": same * after_gap,
        "after_last_and_hour": same * at_hour,
        "after_last_two": same * (two_before == before[0]) * (two_before >= 0),
        "after_gap": recency * after_gap,
        "after_nearby": nearby,
        "after_nearby_and_gap": nearby * after_gap,
    }
    nears = {
        "near_latest": 0.5 ** (visits.order / 2),
        "near_recent": 0.5 ** (visits.order / 20),
        "near_at_hour": visits.decay(90) * at_hour,
        "near_after_nearby": nearby,
    }
    is_last, just_now = candidates == rows[0], 0.5 ** (12 * visits.age[0])
    from_last = (
        np.log(np.minimum(squared_km(catalogue.position, rows[:1], candidates)[0], 2500) + 0.01) * ~is_last
    )
    successors, chances = (lookup(each, rows[:1])[0] for each in (signal.successors, signal.shares))
    return {
        **{name: visits.share(each) for name, each in shares.items()},
        **{name: visits.share(each[:100], near(candidates, rows[:100])) for name, each in nears.items()},
        "is_last": is_last,
        "is_second_last": candidates == before[0],
        "is_last_just_now": is_last * just_now,
        "stays": is_last * np.log(((np.diff(rows[:100]) == 0).sum() + 0.5) / (len(rows[:100]) + 5)),
        "from_last": from_last,
        "from_last_just_now": from_last * just_now,
        "just_now": just_now,
        "everyone_after_last": np.log(2 * (candidates[:, None] == successors) @ chances + 0.005),
    }


def interest(signal, own, person, candidates, catalogue):
    there = own.restaurant.to_numpy() == candidates[:, None]
    return {
        f"{name}_{days}": np.log1p(there @ (own.kind.isin(kinds) * 0.5 ** (own.age / days)).to_numpy(float))
        for name, kinds in {"any": [CLICK, SAVE], "saves": [SAVE]}.items()
        for days in (1, 10, 100)
    }


@pytest.mark.parametrize("name", [name for name, signal in SIGNALS.items() if signal.reads_events])
def test_each_column_is_as_its_formula_says(
    name, interactions, catalogue, query_with_events, recent, own_candidates
):
    (formula,) = (each for each in (habit, clock, sequence, interest) if each.__name__ == name)
    features = replace(
        FeatureSet.fit(interactions, {name: SIGNALS[name].default_settings}), catalogue=catalogue
    )
    signal, scores = (
        features.signals[name],
        features.score(query_with_events, own_candidates)[..., features.spans[name]],
    )
    assert np.isfinite(scores).all()
    for (_, person), own, rows, found in zip(
        query_with_events.chunks(1), recent, own_candidates, scores, strict=True
    ):
        expected = formula(signal, own, person, rows[rows >= 0], catalogue)
        assert sorted(expected) == sorted(signal.columns)
        for column, values in zip(signal.columns, found[rows >= 0].T, strict=True):
            np.testing.assert_allclose(
                values, np.array(expected[column], float), rtol=2e-3, atol=2e-3, err_msg=column
            )
    assert (np.ptp(scores[own_candidates >= 0], axis=0) > 1e-3).all()


def test_returns_and_interest_are_counted_by_formula_where_they_were_not_learned(
    query_with_events, recent, own_candidates
):
    score, relevance = np.random.default_rng(0).random((2, *own_candidates.shape), np.float32)
    events, score[5] = query_with_events.events, np.nan
    raised = score_after_returns(events, own_candidates, score)
    mixed = relevance_after_events(events, own_candidates, score, relevance, True, True)
    for person, (own, rows) in enumerate(zip(recent, own_candidates, strict=True)):
        likes, prior = [returns_since_rating(own, row) for row in rows], np.minimum(1 / score[person], 4)
        np.testing.assert_allclose(raised[person], (prior * score[person] + likes) / (prior + likes), 1e-5)
        there, age, liking = (
            own.restaurant.to_numpy() == rows[:, None],
            own.age.to_numpy(),
            np.fmin(score[person], 1),
        )
        visits = (own.visit_number > 0).to_numpy() * 0.5 ** ((age - age[:1]) / 45)
        returns = (
            visits
            * np.where(own.visit_number > 1, 1, 0.3 * own.kind.isin([ORDER, BOOKING]))
            / (visits.sum() + 2)
        )
        wanting = np.where(
            own.kind == CLICK, 0.02 * 0.5 ** (age / 14), (own.kind == SAVE) * 0.1 * 0.5 ** (age / 90)
        )
        room = np.maximum(np.maximum(liking, 0.5) - relevance[person], 0)
        new = relevance[person] + room * (1 - np.exp(-(there @ wanting)))
        np.testing.assert_allclose(
            mixed[person], new * (1 - returns.sum()) + liking * (there @ returns), 1e-4
        )
    np.testing.assert_array_equal(
        relevance_after_events(events, own_candidates, score, relevance, False, False), relevance
    )


def test_a_rise_is_the_surplus_of_visitors_beyond_chance(interactions, candidates):
    rng, usual = np.random.default_rng(0), UsualShares.fit(interactions)
    rows, fading = np.unique(candidates[candidates >= 0])[::2].copy(), rng.random(len(candidates), np.float32)
    visitors, relevance = rng.exponential(10, len(rows)).astype("f"), rng.random(candidates.shape, np.float32)
    seen, expected = np.outer(fading, visitors), np.outer(fading, visitors.sum() * lookup(usual.share, rows))
    prior = np.maximum(2000 * lookup(usual.share, rows), 0.25)
    factors = np.ones((len(candidates), candidates.max() + 2))
    factors[:, rows] += np.maximum(seen - expected - 2 - 2 * np.sqrt(expected), 0) / (expected + prior)
    odds = relevance / (1 - relevance) * np.take_along_axis(factors, candidates, axis=1)
    found = relevance_after_rises(usual.rises(rows, visitors, fading), candidates, relevance)
    np.testing.assert_allclose(found, odds / (1 + odds), 1e-4)
    assert (found > relevance).any() and usual.rises(rows, np.ones(len(rows), np.float32), fading) is None


def test_nearness_falls_with_the_distance_along_the_ground(catalogue, candidates, query_with_events):
    points, theirs = query_with_events.position, catalogue.position[candidates]
    km = EARTH_RADIUS_KM * np.arccos(
        np.clip((theirs * points[:, None]).sum(axis=2) / EARTH_RADIUS_KM**2, -1, 1)
    )
    expected = np.where(
        points.any(axis=1)[:, None], (1 + np.where(theirs.any(axis=2), km, 5) / 0.5) ** -1.5, 1
    )
    np.testing.assert_allclose(
        NearnessCurve(0.5, 1.5).factors(catalogue.position, candidates, points), expected, 1e-3
    )


@pytest.mark.parametrize(("scale_km", "power"), [(0.3, 2.5), (3.0, 1.5)])
def test_the_curve_is_learned_from_trips(scale_km, power):
    rng, size, trips = np.random.default_rng(0), 300, 3000
    position = positions_km(np.array([40.0, -3.0]) + rng.uniform(-0.1, 0.1, (size, 2)))
    pull = NearnessCurve(scale_km, power).factor(np.linalg.norm(position - position[:, None], axis=2)) * (
        1 - np.eye(size)
    )
    start = rng.integers(size, size=trips)
    end = (rng.exponential(size=(trips, size)) / (pull[start] + 1e-30)).argmin(axis=1)
    restaurant, user = np.column_stack([start, end]).ravel().astype(np.int32), np.arange(trips).repeat(2)
    events = Events.untyped(user, restaurant, np.full(2 * trips, np.nan, "f"), np.tile([0, 0.05], trips))
    catalogue = Catalogue(position, *np.full((2, size), -1, np.int32), *np.zeros((2, size, 0), "f"))
    histories, km = Histories.of(events, RatingScale(), trips), np.array([1, 5])
    curve = NearnessCurve.fit(Interactions(histories, catalogue, 0, EventLog.of(events, trips)))
    planted, learned = (np.divide(*each.factor(km)) for each in (NearnessCurve(scale_km, power), curve))
    assert learned == pytest.approx(planted, rel=0.2)
    assert NearnessCurve.fit(Interactions(histories, catalogue, 0)) == NearnessCurve()
