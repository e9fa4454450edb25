"""Answers a further page, or a repeated request, from the ranked candidates of an earlier one.

They are kept under a hash of all that they depend on, so a page is the same whether or not it was kept.
Each snapshot of the catalogue has its own, so an edit, a rule or an erasure drops them all.
"""

from collections.abc import Sequence
from hashlib import blake2b
from operator import attrgetter

import msgspec
import numpy as np

from megusta_recommender.core.query import Query, UserProfile
from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.ranking.feed import Page, Plan, page_of_ranked, rank_pages
from megusta_recommender.schemas.requests import RecommendationsRequest

MOST_CANDIDATES = 2_000  # of a ranking that is kept
OVERHEAD = 50  # candidates' worth of memory that a ranking's objects take

# The query and the plan stand for the first four. The others choose among the candidates, or describe them.
_NOT_IN_KEY = {"user_id", "history", "at", "version", "cursor", "limit", "diversity", "explain", "preview"}
_fields_in_key = attrgetter(*(x for x in RecommendationsRequest.__struct_fields__ if x not in _NOT_IN_KEY))
_encode = msgspec.msgpack.encode


def pages_through_cache(
    snapshot: Snapshot, query: Query, plans: Sequence[Plan], profiles: Sequence[UserProfile]
) -> list[Page]:
    """Returns what `rank_pages` would, and ranks only for the people who have no kept ranking."""
    kept, pages, missing = snapshot.kept_rankings, dict[int, Page](), dict[int, bytes]()
    for person, (plan, profile) in enumerate(zip(plans, profiles, strict=True)):
        key = _key(snapshot, query, person, plan, profile)
        rules, candidates = kept.get(key) or (None, None)
        if candidates and rules is plan.rules:
            pages[person] = page_of_ranked(snapshot, query, person, plan, candidates)
        else:
            missing[person] = key
    if missing:
        rest = query.take(np.array(list(missing))) if pages else query
        ranked = rank_pages(snapshot, rest, [plans[person] for person in missing])
        for (person, key), page in zip(missing.items(), ranked, strict=True):
            pages[person] = page
            if page.candidates and (count := len(page.candidates.rows)) <= MOST_CANDIDATES:
                kept.put(key, (plans[person].rules, page.candidates), OVERHEAD + count)
    return [pages[person] for person in range(len(plans))]


def _key(snapshot: Snapshot, query: Query, person: int, plan: Plan, profile: UserProfile) -> bytes:
    model = snapshot.model
    asked = _fields_in_key(plan.request), plan.retrieval(model).limit, profile.preferences, bool(plan.liked)
    content = _encode((asked, query.contents(person, model.features.reads_events)))
    return blake2b(content, digest_size=16).digest()
