"""The products, sums and selections that kernels are made of. L counts reviews, and K candidates."""

import numpy as np

from megusta_recommender.core.kernels import Codes, Kernel, Matrix, Vector, helper


@helper
def table_rows(restaurants: Codes, size: int) -> Codes:
    """Returns restaurants' rows in a fitted table, whose last row stands for padding and later additions."""
    found = np.empty(len(restaurants), np.int32)
    for at in range(len(restaurants)):
        found[at] = restaurants[at] if 0 <= restaurants[at] < size else size - 1
    return found


@helper
def copy_rows(table: Matrix, rows: Codes, out: Matrix, first_column: int) -> None:
    """Copies these rows of a table into `out`, from one of its columns on."""
    for slot in range(len(rows)):
        for column in range(table.shape[1]):
            out[slot, first_column + column] = table[rows[slot], column]


@helper
def add_row(total: Vector, weight: float, table: Matrix, row: int) -> None:
    """Adds to `total` a multiple of as much of a row as it is long."""
    for column in range(len(total)):
        total[column] += np.float32(weight) * table[row, column]


@helper
def weighted_sums(weights: Matrix, pairs: Matrix) -> Matrix:
    """Returns `weights[:, :4].T @ pairs`: [4, K], from [L, 4 or more] and [L, K]."""
    sums = np.zeros((4, pairs.shape[1]), np.float32)
    for visit in range(len(pairs)):
        a, b, c, d = weights[visit, 0], weights[visit, 1], weights[visit, 2], weights[visit, 3]
        for slot in range(pairs.shape[1]):
            value = pairs[visit, slot]
            sums[0, slot] += a * value
            sums[1, slot] += b * value
            sums[2, slot] += c * value
            sums[3, slot] += d * value
    return sums


@helper
def dot_products(vectors: Matrix, table: Matrix, rows: Codes) -> Matrix:
    """Returns `vectors @ table[rows, :width].T`. Four rows at once share the loads of a vector."""
    found, last = np.empty((len(vectors), len(rows)), np.float32), len(rows) - 1
    for slot in range(0, len(rows), 4):
        second, third, fourth = min(slot + 1, last), min(slot + 2, last), min(slot + 3, last)
        a, b, c, d = rows[slot], rows[second], rows[third], rows[fourth]
        for vector in range(len(vectors)):
            of_a = of_b = of_c = of_d = np.float32(0)
            for column in range(vectors.shape[1]):
                value = vectors[vector, column]
                of_a += value * table[a, column]
                of_b += value * table[b, column]
                of_c += value * table[c, column]
                of_d += value * table[d, column]
            found[vector, slot], found[vector, second] = of_a, of_b
            found[vector, third], found[vector, fourth] = of_c, of_d
    return found


@helper
def visited_regions(region: Codes, visited: Codes, candidates: Codes) -> Codes:
    """Returns each candidate's region, or -1 if no visit was to it. Those are all scored alike."""
    found, last = np.full(len(candidates), -1, np.int32), -1
    theirs = np.empty(len(candidates), np.int32)
    for slot, row in enumerate(candidates):
        theirs[slot] = region[row]
    for row in visited:
        if region[row] != last:
            last = region[row]
            for slot in range(len(theirs)):
                found[slot] = last if theirs[slot] == last else found[slot]
    return found


@helper
def run_end(labels: Codes, start: int) -> int:
    """Returns where the labels from `start` on stop being the same."""
    end = start + 1
    while end < len(labels) and labels[end] == labels[start]:
        end += 1
    return end


@helper
def log_lift(total: float, weight: float, prior_strength: float) -> float:
    """Returns the log of a weighted mean of ratios, drawn towards 1 by so many reviews' worth of a prior."""
    return float(np.log(np.float32((max(total, 0) + prior_strength) / (weight + prior_strength))))


@helper
def arg_top_k(values: Vector, count: int) -> Codes:
    """Returns where the `count` largest values above -inf are: the largest first, of equals the earliest."""
    low, high, passing = np.float32(np.inf), np.float32(-np.inf), 0
    for value in values:
        if value > -np.inf:
            low, high, passing = min(low, value), max(high, value), passing + 1
    # Halving the range takes a score of passes, but each is a few vector instructions and has no branch.
    high += abs(high) + np.float32(1)
    while passing > count:
        middle, above = np.float32(low / 2 + high / 2), np.int32(0)
        if not low < middle < high:
            break
        for at in range(len(values)):
            above = np.int32(above + (values[at] >= middle))
        low, high, passing = (middle, high, int(above)) if above >= count else (low, middle, passing)
    kept, own, found, ties = np.empty(passing, np.int32), np.empty(passing, np.float32), 0, 0
    for at, value in enumerate(values):
        if value >= low and (value > low or ties < count):
            kept[found], own[found], found, ties = at, value, found + 1, ties + (value == low)
    order = np.full(found, -1, np.int32)
    for one in range(found):
        rank, value = np.int32(0), own[one]
        for other in range(found):
            rank = np.int32(rank + (own[other] > value))
        while order[rank] >= 0:  # after its equals
            rank += np.int32(1)
        order[rank] = kept[one]
    return order[:count]


top_k = Kernel(arg_top_k)
