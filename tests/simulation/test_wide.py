from collections import Counter

import pytest

from tests.simulation.bugs import BUGS, ROOT
from tests.simulation.test_simulation import password_file
from tests.simulation.wide_storm import play

__all__ = ["password_file"]

QUICK = range(30)
ONCE_FAILED = (37, 525, 859, 9081, 13833, 17731)


def test_a_quick_batch_meets_every_kind_of_site_and_breaks_no_promise(password_file):
    outcomes = [play(seed, password_file) for seed in QUICK]
    assert {outcome.seed: outcome.failure for outcome in outcomes if outcome.failure} == {}
    met = sum((outcome.counts for outcome in outcomes), Counter())
    kinds = ("IPv4", "IPv6", "ingresses", "services", "late-event", "fail_over", "migration-arrived")
    kinds += ("failed-save", "reboot", "unsynced", "durable")
    assert [
        name for name in (*kinds, "edit", "change_health", "change_routes", "meddle") if not met[name]
    ] == []


@pytest.mark.parametrize("seed", ONCE_FAILED)
def test_a_seed_that_once_failed_breaks_no_promise(seed, password_file):
    assert play(seed, password_file).failure is None


@pytest.mark.parametrize("name", BUGS)
def test_each_seeded_bug_still_has_its_one_place(name):
    assert (ROOT / BUGS[name].file).read_text().count(BUGS[name].right) == 1
