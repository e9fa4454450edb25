"""Gathers what shapes a page of recommendations, from the snapshot, the user's session and the cursor."""

from collections.abc import Sequence

from megusta_recommender.api.cursors import Paging
from megusta_recommender.core.query import UserProfile
from megusta_recommender.data.ids import normalised_id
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
    """Returns the plan of one request. A group's list has no stated likes, fatigue or exploration."""
    rules, profile, depth = snapshot.rules_for(request, moment), profiles[0], paging.depth
    allowed, seen = snapshot.allowed(request, profiles, rules), paging.seen(snapshot)
    liked = snapshot.liked_factors(profile) if len(profiles) == 1 else None
    fatigue, slots = {}, []
    if session and session.fatigue and snapshot.controls.settings.fatigue:
        fatigue = passed_over(session.fatigue, profile, session.began, snapshot.row)
    who = request.user_id
    if request.history:  # someone without an id is told from others by their first three restaurants
        who = " ".join([*dict.fromkeys(normalised_id(each.restaurant_id) for each in request.history)][:3])
    if explorer and who:
        day = session.began if session else moment
        slots = explorer.slots(snapshot, normalised_id(who), day, depth, depth + paging.limit)
    return Plan(request, allowed, paging.limit, depth, seen, rules, liked, fatigue, slots)
