"""Holds `Recommender`'s methods that start, stop and read A/B tests."""

from datetime import UTC, datetime
from typing import Any

from msgspec.structs import asdict, replace

from megusta_common.errors import Conflict, NotFound
from megusta_recommender.api import ab_statistics
from megusta_recommender.api.base import RecommenderBase, checked_name
from megusta_recommender.data.ids import normalised_id
from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.schemas import replies
from megusta_recommender.schemas.controls import (
    MOST_TESTS,
    AbTest,
    AbTestRequest,
    AbTestResult,
    AbTests,
    Arm,
    Assignment,
)
from megusta_recommender.schemas.requests import Id, check_arguments
from megusta_recommender.store.controls import StoredTest, read_controls
from megusta_recommender.store.outcomes import ArmSums, arm_sums


class AbTestMethods(RecommenderBase):
    def put_ab_test(self, name: str, request: AbTestRequest | None = None, /, **fields: Any) -> AbTestResult:
        """Starts a test. A name that is in use with another version or share, or has stopped, starts anew."""
        name, request = checked_name(name), AbTestRequest.of(request, fields)
        model_cache = self._model_cache()
        model_cache.writable()
        version = model_cache.snapshot(request.version).version.name  # it must load
        with model_cache.home.sparing(version), model_cache.store.writing() as writer:
            tests: dict[str, StoredTest] = read_controls(writer.connection, "ab_test")
            if other := next((each for each in tests if each != name and not tests[each].stopped), None):
                raise Conflict(f"The A/B test {other!r} is running, and only one can. Stop it first.")
            if not (old := tests.get(name)) and len(tests) >= MOST_TESTS:
                raise Conflict(f"There are {MOST_TESTS} A/B tests, which is the limit. Delete one.")
            if not old or old.stopped or (old.version, old.share) != (version, request.share):
                if old:
                    writer.forget_test(old.number)
                test = StoredTest(
                    name=name, version=version, share=request.share, started=_now(), number=writer.change
                )
                writer.put_control("ab_test", name, test)
        return self.ab_test(name)

    def ab_test(self, name: str) -> AbTestResult:
        """Returns a test's result so far."""
        snapshot = self._snapshot()
        test, current = _find(snapshot, name), snapshot.version.name
        self._request_log().catch_up()
        with self._model_cache().store.primary().reading() as connection:
            control, tested = arm_sums(connection, test.number)
        difference = ab_statistics.differences(control, tested)
        return AbTestResult(
            **asdict(_public(test)),
            arms=[_arm("control", test.control or current, control), _arm("tested", test.version, tested)],
            difference=difference,
            outcome=ab_statistics.outcome(difference.conversion),
            warnings=_warnings(test, current, control.converted.users, tested.converted.users),
        )

    def ab_tests(self) -> AbTests:
        """Lists the tests, running or stopped, without their results."""
        snapshot = self._snapshot()
        tests = sorted(snapshot.controls.tests.values(), key=lambda test: -test.number)
        return AbTests(**snapshot.stamp, items=list(map(_public, tests)))

    def ab_test_arm(self, name: str, user_id: str) -> Assignment:
        """Says which arm of a test a user falls in."""
        check_arguments(Id, user_id=user_id)
        snapshot, user_id = self._snapshot(), normalised_id(user_id)
        if (test := _find(snapshot, name)).is_tested(user_id):
            return Assignment(user_id, "tested", test.version)
        return Assignment(user_id, "control", test.control or snapshot.version.name)

    def stop_ab_test(self, name: str) -> AbTestResult:
        """Gives everyone the current version again, and keeps the test's result."""
        snapshot = self._model_cache().writable()
        name = _find(snapshot, name).name
        with self._model_cache().store.writing() as writer:
            if (test := read_controls(writer.connection, "ab_test").get(name)) and not test.stopped:
                stopped = replace(test, stopped=_now(), control=snapshot.version.name)
                writer.put_control("ab_test", name, stopped)
        return self.ab_test(name)

    def delete_ab_test(self, name: str) -> replies.Deleted:
        """Stops a test if it runs, and deletes its result."""
        name = _find(self._model_cache().writable(), name).name
        with self._model_cache().store.writing() as writer:
            if test := read_controls(writer.connection, "ab_test").get(name):
                writer.forget_test(test.number)
                writer.put_control("ab_test", name, None)
        return replies.Deleted(**self.catch_up())


def _now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def _find(snapshot: Snapshot, name: str) -> StoredTest:
    if test := snapshot.controls.tests.get(checked_name(name)):
        return test
    raise NotFound(f"There is no A/B test {name!r}.")


def _public(test: StoredTest) -> AbTest:
    return AbTest(**{name: getattr(test, name) for name in AbTest.__struct_fields__})


def _arm(name: Any, version: str, sums: ArmSums) -> Arm:
    return Arm(
        name=name,
        version=version,
        users=sums.converted.users,
        converted=round(sums.converted.total),
        clicks=round(sums.clicks.total),
        orders=round(sums.orders.total),
        value=sums.value.total,
        **asdict(ab_statistics.arm_estimates(sums)),
    )


def _warnings(test: StoredTest, current: str, control: int, tested: int) -> list[str]:
    warnings = []
    if ab_statistics.is_split_off(control, tested, test.share):
        warnings.append(
            f"The split is off: {tested / (control + tested):.1%} of the users are in the tested arm, where "
            f"{test.share:.1%} should be. Some lists were not logged or not given, so the result is unsafe."
        )
    if test.version == (test.control or current):
        warnings.append(f"{test.version} is the current version too, so both arms get the same lists.")
    return warnings
