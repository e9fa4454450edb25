"""Gathers what shapes a page of recommendations, from the snapshot, the user's session and the cursor."""

from collections.abc import Sequence

from megusta_recommender.api.cursors import Paging
from megusta_recommender.core.query import UserProfile
from megusta_recommender.live.explorer import Explorer
from megusta_recommender.live.sessions import Session
from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.ranking.fatigue import passed_over
from megusta_recommender.ranking.feed import Plan
from megusta_recommender.schemas.requests import RecommendationsRequest


def plan_page(
    snapshot: Snapshot,
    request: RecommendationsRequest,
    paging: Paging,
    moment: float,
    profiles: Sequence[UserProfile],
    session: Session | None,
    explorer: Explorer | None,
) -> Plan:
    """Returns the plan of one request. Only a known user's list has fatigue and exploration."""
    rules, profile, depth = snapshot.rules_for(request, moment), profiles[0], paging.depth
    allowed, seen = snapshot.allowed(request, profiles, rules), paging.seen(snapshot)
    liked = snapshot.liked_factors(profile) if len(profiles) == 1 else None
    if not (session and explorer and request.user_id):
        return Plan(request, allowed, paging.limit, depth, seen, rules, liked)
    fatigue = {}
    if session.fatigue and snapshot.controls.settings.fatigue:
        fatigue = passed_over(session.fatigue, profile, session.began, snapshot.row)
    slots = explorer.slots(snapshot, request.user_id, session.began, depth, depth + paging.limit)
    return Plan(request, allowed, paging.limit, depth, seen, rules, liked, fatigue, slots)
