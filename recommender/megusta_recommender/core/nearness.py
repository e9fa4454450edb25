"""How much less likely a person is to go to a restaurant, the farther it is from where they are."""

from typing import Any, Self

import msgspec
import numpy as np

from megusta_recommender.core.catalogue import EARTH_RADIUS_KM
from megusta_recommender.core.interactions import Interactions
from megusta_recommender.core.kernels import CodeMatrix, Codes, Kernel, Matrix, Positions, Vector, helper

# Of the curve that stands in where the data has no trips. An integer power is twenty times as fast to take.
SCALE_KM, POWER = 1.0, 2
ORDINARY_KM = 5.0  # how far a restaurant without a position is taken to be
SERIES_UP_TO_KM = 150.0  # within which four terms give the arcsine to the last digit, and sooner
LONGEST_TRIP = 3 / 24  # days. A person is taken to be still where they were so long ago.
FEWEST_TRIPS, MOST_TRIPS, ALTERNATIVES = 200, 2000, 1000


@helper
def _arc_over_chord(square: float) -> float:
    sine = square * (1 / (2 * EARTH_RADIUS_KM) ** 2)  # squared, of half the angle
    return 1 + sine * (1 / 6 + sine * (3 / 40 + sine * (15 / 336)))


@helper
def kilometres(restaurants: Positions, row: int, people: Positions, person: int) -> float:
    """Returns the distance along the ground, or NaN if either position is unknown."""
    square = of_restaurant = of_person = 0.0
    for axis in range(3):
        square += (restaurants[row, axis] - people[person, axis]) ** 2
        of_restaurant, of_person = (
            of_restaurant + abs(restaurants[row, axis]),
            of_person + abs(people[person, axis]),
        )
    if not of_restaurant or not of_person:
        return np.nan
    if square < SERIES_UP_TO_KM**2:
        return float(np.sqrt(square) * _arc_over_chord(square))
    return float(2 * EARTH_RADIUS_KM * np.arcsin(min(np.sqrt(square) / (2 * EARTH_RADIUS_KM), 1)))


@helper
def is_located(people: Positions, person: int) -> bool:
    return len(people) > 0 and abs(people[person, 0]) + abs(people[person, 1]) + abs(people[person, 2]) > 0


@helper
def _or_ordinary(km: float) -> float:
    return ORDINARY_KM if np.isnan(km) else km


@helper
def _factor(km: Any, scale: float, power: float) -> Any:
    return 1 / (1 + km / scale) ** power


@helper
def squared_chords(restaurants: Positions, rows: Codes, people: Positions, person: int) -> Vector:
    """Returns the squares of the straight lines from a person to these restaurants."""
    squares = np.empty(len(rows), np.float32)
    x, y, z = people[person, 0], people[person, 1], people[person, 2]
    for at in range(len(rows)):
        row = np.uint32(rows[at])
        squares[at] = (
            (restaurants[row, 0] - x) ** 2 + (restaurants[row, 1] - y) ** 2 + (restaurants[row, 2] - z) ** 2
        )
    return squares


@helper
def usual_nearness(
    squares: Vector, restaurants: Positions, rows: Codes, people: Positions, person: int
) -> Vector:
    """Returns the default curve's factors, which are near enough for retrieval, given `squared_chords`."""
    factors, far = np.empty(len(rows), np.float32), 0
    for at in range(len(rows)):  # with no branch, so that it takes several at once
        km = np.sqrt(squares[at]) * np.float32(_arc_over_chord(squares[at]))
        factors[at], far = _factor(km, SCALE_KM, POWER), far + (squares[at] >= SERIES_UP_TO_KM**2)
    for at in range(len(rows) if far else 0):
        if squares[at] >= SERIES_UP_TO_KM**2:
            factors[at] = _factor(
                _or_ordinary(kilometres(restaurants, rows[at], people, person)), SCALE_KM, POWER
            )
    return factors


@Kernel
def distances_km(restaurants: Positions, candidates: CodeMatrix, people: Positions) -> Matrix:
    """Returns [B, K], from each of B positions to their candidates."""
    found = np.empty(candidates.shape, np.float32)
    for person in range(len(candidates)):
        for slot, row in enumerate(candidates[person]):
            found[person, slot] = kilometres(restaurants, row, people, person)
    return found


class NearnessCurve(msgspec.Struct, frozen=True):
    """Gives a restaurant at d kilometres the factor (1 + d / `scale_km`) ^ -`power`."""

    scale_km: float = SCALE_KM
    power: float = float(POWER)
    trips: int = 0  # that it was learned from

    @classmethod
    def fit(cls, interactions: Interactions) -> Self:
        """Learns from trips, which are two visits within a few hours at different restaurants.

        It is a gravity model: a trip's end is chosen in proportion to its diners times the curve.
        """
        from scipy.optimize import minimize

        if interactions.events is None:
            return cls()
        visits, position = interactions.visits, interactions.catalogue.position
        located, rng = np.count_nonzero(position, axis=1) > 0, np.random.default_rng(interactions.seed)
        ends = np.flatnonzero((visits.gaps() > 0) & (visits.gaps() < LONGEST_TRIP))
        start, end = visits.restaurant[ends - 1], visits.restaurant[ends]
        trips = np.flatnonzero((start != end) & located[start] & located[end])
        if len(trips) < FEWEST_TRIPS:
            return cls()
        sample, diners = rng.permutation(trips)[:MOST_TRIPS], interactions.counts[:-1] * located
        choices = rng.choice(len(diners), (len(sample), ALTERNATIVES), p=diners / diners.sum()).astype(
            np.int32
        )
        choices[:, 0] = end[sample]
        km, elsewhere = (
            distances_km(position, choices, position[start[sample]]),
            choices != start[sample, None],
        )

        def loss(point: Matrix) -> float:
            factors = _factor(km.astype(float), np.exp(point[0]), point[1]) * elsewhere
            return float(np.log(factors.sum(axis=1) / factors[:, 0]).mean())

        # Within these bounds, nearness always counts and is never all that does.
        best = minimize(
            loss, [np.log(SCALE_KM), POWER], bounds=[(np.log(0.2), np.log(10)), (1, 3)], tol=1e-4
        ).x
        return cls(round(float(np.exp(best[0])), 2), round(float(best[1]), 2), len(trips))

    def factor(self, km: Any) -> Any:
        """Returns the factor of a distance, or of each of an array."""
        return _factor(km, self.scale_km, self.power)

    def factors(self, restaurants: Positions, candidates: CodeMatrix, people: Positions) -> Matrix:
        """Returns [B, K], and ones for a person without a position."""
        return _factors(restaurants, candidates, people, self.scale_km, self.power)


@Kernel
def _factors(
    restaurants: Positions, candidates: CodeMatrix, people: Positions, scale: float, power: float
) -> Matrix:
    found = np.ones(candidates.shape, np.float32)
    for person in range(len(candidates)):
        if is_located(people, person):
            for slot, row in enumerate(candidates[person]):
                found[person, slot] = _factor(
                    _or_ordinary(kilometres(restaurants, row, people, person)), scale, power
                )
    return found
