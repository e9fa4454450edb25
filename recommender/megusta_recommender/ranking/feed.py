"""Arranges a page of recommendations: by relevance, with stated likes, rules, fatigue, variety and exploring.

Only stated likes change an item's `relevance`. The others change where it stands.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from megusta_recommender.core.arrays import Rows, padded
from megusta_recommender.core.kernels import CodeMatrix
from megusta_recommender.core.query import Query
from megusta_recommender.core.row_sets import RowSet, all_but
from megusta_recommender.ranking.diversity import OPENING, by_marginal_relevance, opening_chain
from megusta_recommender.ranking.exploration import Slots
from megusta_recommender.ranking.lists import Retrieval, ServedModel, candidates_of_each, rank_group
from megusta_recommender.ranking.model import Model, Ranked
from megusta_recommender.ranking.placement import as_padding, cut_page
from megusta_recommender.ranking.preferences import LikedFactors, with_likes
from megusta_recommender.ranking.rules import NO_RULES, ActiveRules
from megusta_recommender.retrieval.base import RetrievalBatch
from megusta_recommender.retrieval.retriever import merge_candidates
from megusta_recommender.schemas.requests import MOST_ITEMS, RecommendationsRequest

FAVOURED = 50  # candidates from among the liked categories, and as many from a wide boost
CANDIDATES_AN_ITEM = 3  # at least, or a page would show what retrieval only just let in
_NO_BOOSTS = np.zeros(0, np.float32)


class Plan(NamedTuple):
    """Holds all that shapes one page, apart from the query."""

    request: RecommendationsRequest
    allowed: RowSet | None
    limit: int
    depth: int = 0  # how many restaurants the pages before held
    seen: Sequence[int] = ()  # their rows
    rules: ActiveRules = NO_RULES
    liked: LikedFactors | None = None
    fatigue: Mapping[int, float] = {}  # by row
    slots: Sequence[Slots] = ()

    def retrieval(self, model: Model) -> Retrieval:
        """The first pages share the usual candidates, and deeper ones are cut from the longest list."""
        needed = self.depth + self.limit + 1  # one more tells whether there is a next page
        if needed <= (shared := model.candidates // CANDIDATES_AN_ITEM + 1):
            return Retrieval.of(self.request, shared)
        return Retrieval.of(self.request, MOST_ITEMS if self.depth else min(needed, MOST_ITEMS))

    @property
    def is_plain(self) -> bool:
        """Whether the page is just the most relevant candidates."""
        reordered = (
            self.depth or self.fatigue or self.slots or len(self.rules.pinned) or self.request.diversity
        )
        return not reordered and self.liked is None and self.rules.boosts is None


class Page(NamedTuple):
    ranked: Ranked
    has_more: bool
    marks: Sequence[int] = ()  # each item's, as `cut_page` gives them, or none
    candidates: Ranked | None = None  # all but the explored, for `page_of_ranked`


def rank_pages(served: ServedModel, query: Query, plans: Sequence[Plan]) -> list[Page]:
    """Returns a page for each person of the query."""
    model, first = served.model, plans[0]
    wanted, are_plain, are_alike, longest = first.retrieval(model), first.is_plain, True, first.limit
    for plan in plans[1:]:
        if plan is not first:
            are_plain, longest = are_plain and plan.is_plain, max(longest, plan.limit)
            are_alike = are_alike and plan.retrieval(model) == wanted and not wanted.is_exhaustive
    if are_alike:
        candidates = _candidates(model, query, plans, wanted, are_plain)
    else:
        people = zip(query.chunks(1), plans, strict=True)
        candidates = padded(
            [
                _candidates(model, one, [plan], plan.retrieval(model), are_plain)[0]
                for (_, one), plan in people
            ]
        )
    usual = slice(candidates.shape[1])
    explored = [
        _explored(model, query, person, plan) if plan.slots else {} for person, plan in enumerate(plans)
    ]
    if any(explored):
        added = [_not_among(own, rows) for own, rows in zip(explored, candidates, strict=True)]
        candidates = np.hstack([candidates, padded(added)])
    ranked, pages = model.predict(query, candidates), []
    best = ranked.most_relevant(longest + 1) if are_plain else None
    for person, plan in enumerate(plans):
        if best:
            has_more = best.rows.shape[1] > plan.limit and best.rows.item(person, plan.limit) >= 0
            page = Page(best.list_of(person, plan.limit), has_more)
        else:
            page = _arrange(served, ranked.take(person), plan, explored[person])
        page = _with_varied_opening(served, page, query, plan, person)
        pages.append(Page(page.ranked, page.has_more, page.marks, ranked.take((person, usual))))
    return pages


def page_of_ranked(served: ServedModel, query: Query, person: int, plan: Plan, candidates: Ranked) -> Page:
    """Returns one person's page, given the `candidates` of an earlier page that had the same retrieval."""
    explored = _explored(served.model, query, person, plan) if plan.slots else {}
    if added := _not_among(explored, candidates.rows):
        own = query.take(np.array([person]))
        candidates = candidates.extended(served.model.predict(own, padded([added])).take(0))
    return _with_varied_opening(served, _arrange(served, candidates, plan, explored), query, plan, person)


def rank_group_page(served: ServedModel, query: Query, plan: Plan) -> Page:
    """Returns one page for all the people of the query."""
    extra = np.concatenate([plan.rules.candidates, *_favoured(served.model, query, plan)])
    ranked = rank_group(served.model, query, plan.retrieval(served.model), plan.allowed, extra)
    return _with_varied_opening(served, _arrange(served, ranked, plan, {}), query, plan, None)


def _candidates(
    model: Model, query: Query, plans: Sequence[Plan], wanted: Retrieval, are_plain: bool
) -> CodeMatrix:
    """Retrieves for plans that want the same, and adds what their rules and stated likes may raise."""
    allowed = [plan.allowed for plan in plans]
    are_one = all(each is allowed[0] for each in allowed)
    candidates, batch = candidates_of_each(model, query, wanted, allowed[:1] if are_one else allowed)
    if are_plain:
        return candidates
    extras = [plan.rules.candidates for plan in plans]
    for person, plan in enumerate(plans):
        if plan.liked is not None or plan.rules.many_boosted is not None:
            favoured = _favoured(model, query.take(np.array([person])), plan)
            extras[person] = np.concatenate([plan.rules.candidates, *favoured])
    extra = extras[0][None] if len(extras) == 1 else padded(extras)
    if count := extra.shape[1]:
        candidates, _ = merge_candidates(batch, candidates, extra, count, candidates.shape[1] + count)
    return candidates


def _explored(model: Model, query: Query, person: int, plan: Plan) -> dict[int, int]:
    """Returns the rows that fill a person's slots, each with its index."""
    batch = RetrievalBatch.of(query, plan.allowed, plan.request.scope, len(model.catalogue))
    unwanted = [*plan.seen, *plan.rules.pinned.tolist(), *(row for row in plan.fatigue if row >= 0)]
    drawn: dict[int, int] = {}
    for slots in plan.slots:
        drawn |= slots.fill(model.catalogue, query, batch, person, plan.liked, [*unwanted, *drawn])
    return drawn


def _not_among(rows: Iterable[int], candidates: Rows) -> list[int]:
    return [row for row in rows if row not in candidates]


def _favoured(model: Model, query: Query, plan: Plan) -> list[Rows]:
    """Retrieves among the restaurants that a wide boost or a stated like will raise."""
    found: list[Rows] = []
    for among in plan.rules.many_boosted, None if plan.liked is None else plan.liked.raised():
        if among is not None:
            allowed = among if plan.allowed is None else among & plan.allowed
            count = max(FAVOURED, plan.retrieval(model).limit)
            rows = model.retrieve(query, count, allowed, plan.request.scope)
            found.append(rows[rows >= 0])
    return found


def _arrange(served: ServedModel, ranked: Ranked, plan: Plan, explored: dict[int, int]) -> Page:
    """Makes the page out of one list's candidates, which are in any order and padded with -1."""
    if plan.seen:
        ranked = Ranked(as_padding(ranked.rows, np.array(plan.seen, np.int32)), *ranked[1:])
    ranked, boosts = with_likes(ranked, plan.liked), plan.rules.boosts
    merit = ranked.relevance if boosts is None else ranked.relevance * boosts.take(ranked.rows)
    if fatigue := plan.fatigue:
        merit = merit * np.array([fatigue.get(row, 1) for row in ranked.rows.tolist()], np.float32)
    if diversity := plan.request.diversity:
        order = np.flatnonzero(ranked.rows >= 0)
        order = order[(-merit[order]).argsort(kind="stable")]
        order = order[by_marginal_relevance(served, ranked.rows[order], merit[order], diversity, plan.limit)]
        ranked, merit = ranked.take(order), -np.arange(len(order), dtype=np.float32)
    placed, indices = plan.rules.pinned, plan.rules.pin_indices
    if explored:
        placed = np.array([*placed.tolist(), *explored], np.int32)
        indices = np.array([*indices.tolist(), *explored.values()], np.int32)
    factors, pins = _NO_BOOSTS if boosts is None else boosts.take(ranked.rows), len(plan.rules.pinned)
    rows, score, relevance, marks, has_more = cut_page(
        *ranked, merit, factors, placed, indices, pins, plan.depth, plan.limit
    )
    return Page(Ranked(rows, score, relevance), has_more, marks.tolist())


def _with_varied_opening(
    served: ServedModel, page: Page, query: Query, plan: Plan, person: int | None
) -> Page:
    """Moves the best restaurant of another kind up to fifth, if a list opens with five of one chain."""
    chains, ranked = served.model.catalogue.chain, page.ranked
    chain = opening_chain(chains.take(ranked.rows[:OPENING]).tolist())
    if (
        chain < 0
        or plan.depth
        or plan.request.diversity == 0
        or np.isin(ranked.rows[OPENING - 1 :], plan.rules.pinned).any()
    ):
        return page
    if (chains[ranked.rows] == chain).all():
        branches = served.model.catalogue.branches(np.array([chain]))
        elsewhere = all_but(plan.allowed, branches.rows(), branches.size)
        asking = query if person is None else query.take(np.array([person]))
        others = rank_group(
            served.model, asking, plan.retrieval(served.model), elsewhere, NO_RULES.candidates
        )
        if not len(others.rows):
            return page
        ranked = ranked.extended(with_likes(others.take(slice(1)), plan.liked))
    other = np.flatnonzero(chains[ranked.rows] != chain)[:1]
    order = np.insert(np.delete(np.arange(len(ranked.rows)), other), OPENING - 1, other)[: plan.limit]
    marks = [*page.marks, *[0] * (len(ranked.rows) - len(page.marks))]
    return Page(
        ranked.take(order), page.has_more or len(ranked.rows) > plan.limit, [marks[at] for at in order]
    )
