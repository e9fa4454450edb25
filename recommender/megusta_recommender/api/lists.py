"""Holds `Recommender`'s methods that answer with lists: each joins any A/B test, is paged and is logged."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from megusta_recommender.api.base import RecommenderBase
from megusta_recommender.api.cursors import Paging
from megusta_recommender.api.items import build_items, page_items, with_field
from megusta_recommender.api.kept_rankings import pages_through_cache
from megusta_recommender.api.photo_search import nearest_restaurants
from megusta_recommender.api.plans import plan_page
from megusta_recommender.api.queries import build_query
from megusta_recommender.api.similar import similar_restaurants
from megusta_recommender.api.word_search import search_words
from megusta_recommender.core.arrays import Mask, padded
from megusta_recommender.core.query import Query, UserProfile
from megusta_recommender.core.row_sets import RowSet, all_but
from megusta_recommender.data.dataset import today
from megusta_recommender.data.ids import normalised_id
from megusta_recommender.live.receiving import photo_vector
from megusta_recommender.live.sessions import Session
from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.live.users import newcomer_profile
from megusta_recommender.ranking.feed import Page, Plan, rank_group_page
from megusta_recommender.ranking.placement import EXPLORED
from megusta_recommender.ranking.preferences import with_likes
from megusta_recommender.schemas import replies
from megusta_recommender.schemas.monitoring import ListKind
from megusta_recommender.schemas.requests import (
    Id,
    ListRequest,
    RecommendationsRequest,
    SimilarRequest,
    check_arguments,
)
from megusta_recommender.schemas.search import SearchRequest
from megusta_recommender.store.list_log import LogLine, new_request_id


class Call(NamedTuple):
    """Holds one request for a list, with whom it is for and the version that answers it."""

    kind: ListKind
    request: ListRequest
    snapshot: Snapshot
    test: int | None  # the number of the A/B test that it joins
    is_tested: bool
    user_key: str | None
    profiles: list[UserProfile]
    paging: Paging
    day: float
    moment: float  # the request's `at`, or else `day`
    session: Session | None


Answer = tuple[Call, Page, list[replies.Item]]


class ListMethods(RecommenderBase):
    def recommend(self, request: RecommendationsRequest | None = None, /, **fields: Any) -> replies.Items:
        """Recommends restaurants to a user, a newcomer or a group."""
        request = RecommendationsRequest.of(request, fields)
        call, plan = self._plan(self._snapshot(request.version), request)
        query = build_query(call.snapshot, call.profiles, [request])
        if len(query) == 1:
            (page,) = pages_through_cache(call.snapshot, query, [plan], call.profiles)
        else:
            page = rank_group_page(call.snapshot, query, plan)
        return self._reply(call, page, page_items(call.snapshot, page, call.profiles, request, query))

    def recommend_batch(self, requests: Sequence[RecommendationsRequest]) -> list[replies.Items]:
        """Answers in one pass several requests that name the same version and are each for one user."""
        named = self._snapshot(requests[0].version)
        planned = [self._plan(named, request) for request in requests]
        answers = _rank_by_arm(planned) if named.controls.running_test else _rank_batch(planned)
        return [self._reply(*answer) for answer in answers]  # last, as a batch that fails is asked for again

    def similar(
        self, restaurant_id: str, request: SimilarRequest | None = None, **fields: Any
    ) -> replies.Items:
        """Lists the restaurants most like this one. `user_id` decides scores and photos, not the order."""
        check_arguments(Id, restaurant_id=restaurant_id)
        request = SimilarRequest.of(request, fields)
        call = self._call("similar", self._snapshot(request.version), request, normalised_id(restaurant_id))
        snapshot, seen = call.snapshot, call.paging.seen(call.snapshot)
        row, query = snapshot.find(restaurant_id), build_query(snapshot, call.profiles, [request])
        allowed = _allowed_but(call, [*seen, *query.dismissed().tolist()])
        rows, similarities = similar_restaurants(
            snapshot.model, row, call.paging.limit + 1, allowed, seen, request.all_branches
        )
        return self._reply(call, *_by_similarity(call, query, rows.tolist(), similarities.tolist()))

    def search_words(self, request: SearchRequest | None = None, /, **fields: Any) -> replies.Items:
        """Lists the restaurants that the words `q` describe, visited or not, each with what matched."""
        request = SearchRequest.of(request, fields)
        call = self._call("search", self._snapshot(request.version), request, request.q)
        allowed = _as_mask(_allowed_but(call, []))
        return self._reply(
            call, *search_words(call.snapshot, request, call.profiles[0], allowed, call.paging)
        )

    def search(
        self, photo: bytes | str | None = None, request: ListRequest | None = None, **fields: Any
    ) -> replies.Items:
        """Lists the restaurants with a photo most like this one. Given words or `q`, it searches by them."""
        if photo is None or isinstance(photo, str):
            words = fields if photo is None else fields | {"q": photo}
            return self.search_words(cast(SearchRequest | None, request), **words)
        request = ListRequest.of(request, fields)
        call = self._call("search", self._snapshot(request.version), request, None)
        snapshot, allowed = call.snapshot, _allowed_but(call, call.paging.seen(call.snapshot))
        vector = photo_vector(photo, snapshot.version)
        matches = nearest_restaurants(snapshot, vector, _as_mask(allowed), call.paging.limit + 1)
        rows, cosines = [match.row for match in matches], [match.cosine for match in matches]
        page, items = _by_similarity(call, build_query(snapshot, call.profiles, [request]), rows, cosines)
        photo_ids = [snapshot.live_photos.photo_id(match.picture) for match in matches[: len(items)]]
        return self._reply(call, page, with_field(items, "photo_id", photo_ids))

    def _plan(self, named: Snapshot, request: RecommendationsRequest) -> tuple[Call, Plan]:
        call = self._call("recommendations", named, request, (request.scope, request.user_ids))
        explorer = self._feed.explorer if self._feed else None
        return call, plan_page(
            call.snapshot, request, call.paging, call.moment, call.profiles, call.session, explorer
        )

    def _call(self, kind: ListKind, snapshot: Snapshot, request: ListRequest, subject: object) -> Call:
        """Begins a request. `snapshot` is of the version that it names, or else of the current one."""
        paging, day = Paging.of(request, (kind, subject), self._user_key), today()
        moment = day if request.at is None else request.day
        user_id, key, number, is_tested, session = request.user_id, None, None, False, None
        if user_id is not None and self._feed:
            key = self._user_key(user_id)
            if kind == "recommendations":
                session = self._feed.sessions.at(key, moment, request.preview)
            if (test := snapshot.controls.running_test) and not (request.preview or request.version):
                is_tested = test.is_tested(normalised_id(user_id))
                if arm := self._model_cache().under_test(snapshot) if is_tested else snapshot:
                    snapshot, number = arm, test.number
        if isinstance(request, RecommendationsRequest) and request.history is not None:
            profiles = [newcomer_profile(snapshot, request.history)]
        elif isinstance(request, RecommendationsRequest) and request.user_ids:
            members = dict.fromkeys(map(normalised_id, request.user_ids))
            profiles = [self._users.profile(snapshot, member) for member in members]
        else:
            profiles = [self._users.profile(snapshot, user_id, key)]
        return Call(kind, request, snapshot, number, is_tested, key, profiles, paging, day, moment, session)

    def _reply(self, call: Call, page: Page, items: list[replies.Item]) -> replies.Items:
        snapshot, paging, request_id = call.snapshot, call.paging, new_request_id(call.day)
        personalized = call.profiles[0].is_known or any(profile.is_known for profile in call.profiles[1:])
        if self._feed and not call.request.preview:
            line = LogLine(
                request_id,
                call.user_key,
                call.kind,
                snapshot.version.name,
                call.test,
                call.day,
                call.moment,
                call.session.began if call.session else None,
                paging.depth,
                len(items) < paging.limit,
                personalized,
                [item.restaurant_id for item in items],
                page.ranked.score.tobytes(),
                [item.restaurant_id for item in items if item.explored] if EXPLORED in page.marks else (),
                call.is_tested,
                snapshot.last_change,
            )
            self._feed.log.add(line)
        cursor = paging.next(snapshot, page.ranked.rows) if page.has_more else None
        return replies.Items(
            **snapshot.stamp, personalized=personalized, request_id=request_id, next=cursor, items=items
        )


def _rank_by_arm(planned: Sequence[tuple[Call, Plan]]) -> list[Answer]:
    """Ranks together the requests that were planned against one snapshot, and keeps their order."""
    numbers, answers = defaultdict(list), dict[int, Answer]()
    for number, (call, _) in enumerate(planned):
        numbers[id(call.snapshot)].append(number)
    for batch in numbers.values():
        answers.update(zip(batch, _rank_batch([planned[number] for number in batch]), strict=True))
    return [answers[number] for number in range(len(planned))]


def _rank_batch(planned: Sequence[tuple[Call, Plan]]) -> list[Answer]:
    calls, plans = zip(*planned, strict=True)
    snapshot, answers = calls[0].snapshot, []
    profiles = [call.profiles[0] for call in calls]
    query = build_query(snapshot, profiles, [plan.request for plan in plans])
    for person, page in enumerate(pages_through_cache(snapshot, query, plans, profiles)):
        call, request = calls[person], plans[person].request
        own = query.take(np.array([person])) if request.explain else None
        answers.append((call, page, page_items(snapshot, page, call.profiles, request, own)))
    return answers


def _allowed_but(call: Call, rows: list[int]) -> RowSet | None:
    snapshot = call.snapshot
    allowed = snapshot.allowed(call.request, call.profiles, snapshot.rules_for(call.request, call.moment))
    return all_but(allowed, rows, len(snapshot)) if rows else allowed


def _as_mask(allowed: RowSet | None) -> Mask | None:
    return None if allowed is None else allowed.mask()


def _by_similarity(
    call: Call, query: Query, rows: list[int], similarities: list[float]
) -> tuple[Page, list[replies.Item]]:
    """Makes a page of these rows. One beyond its limit says that there are more."""
    snapshot, limit = call.snapshot, call.paging.limit
    ranked = snapshot.model.predict(query, padded([rows[:limit]])).take(0)
    ranked = with_likes(ranked, snapshot.liked_factors(call.profiles[0]))
    items = build_items(snapshot, ranked, call.profiles, call.request.point)
    return Page(ranked, len(rows) > limit), with_field(items, "similarity", similarities[:limit])
