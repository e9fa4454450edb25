"""The products and sums that signals are made of, for one history of L reviews and its K candidates."""

import numpy as np

from megusta_recommender.model.kernels import Codes, Matrix, Vector, helper


@helper
def learned(rows: Codes, size: int) -> Codes:
    """In a learned table of `size` rows, whose last stands for padding and for places added since."""
    found = np.empty(len(rows), np.int32)
    for at in range(len(rows)):
        found[at] = rows[at] if 0 <= rows[at] < size else size - 1
    return found


@helper
def matches(codes: Codes, visited: Codes, offered: Codes) -> Matrix:
    """[L, K]: 1 where a visit and a candidate share a code other than -1."""
    theirs, found = np.empty(len(offered), np.int32), np.zeros((len(visited), len(offered)), np.float32)
    for slot in range(len(offered)):
        theirs[slot] = codes[offered[slot]]
    for visit in range(len(visited)):
        code = codes[visited[visit]]
        if code >= 0:
            for slot in range(len(offered)):
                found[visit, slot] = theirs[slot] == code
    return found


@helper
def weighted(weights: Matrix, pairs: Matrix) -> Matrix:
    """[4, K]: the sums of `pairs`, [L, K], under each of the first four columns of `weights`."""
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
def add_row(total: Vector, weight: float, table: Matrix, row: int) -> None:
    """As much of the row as `total` is long."""
    for column in range(len(total)):
        total[column] += np.float32(weight) * table[row, column]


@helper
def products(queries: Matrix, table: Matrix, rows: Codes) -> Matrix:
    """[queries, rows]: of each query with as much of each row. Four rows at once share the query's loads."""
    found, last = np.empty((len(queries), len(rows)), np.float32), len(rows) - 1
    for slot in range(0, len(rows), 4):
        second, third, fourth = min(slot + 1, last), min(slot + 2, last), min(slot + 3, last)
        a, b, c, d = rows[slot], rows[second], rows[third], rows[fourth]
        for query in range(len(queries)):
            of_a = of_b = of_c = of_d = np.float32(0)
            for column in range(queries.shape[1]):
                value = queries[query, column]
                of_a += value * table[a, column]
                of_b += value * table[b, column]
                of_c += value * table[c, column]
                of_d += value * table[d, column]
            found[query, slot], found[query, second] = of_a, of_b
            found[query, third], found[query, fourth] = of_c, of_d
    return found


@helper
def run_end(region: Codes, offered: Codes, start: int) -> int:
    """Where the candidates from `start` on stop being of one region."""
    end = start + 1
    while end < len(offered) and region[offered[end]] == region[offered[start]]:
        end += 1
    return end


@helper
def lift(total: float, weight: float, doubt: float) -> float:
    """The log of a weighted mean of ratios around 1, drawn towards 1 by `doubt` reviews."""
    return float(np.log(np.float32((max(total, 0) + doubt) / (weight + doubt))))
