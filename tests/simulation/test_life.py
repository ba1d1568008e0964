from collections import Counter

import pytest

from tests.simulation.life.events import EVENTS
from tests.simulation.life.stories import STORIES, play
from tests.simulation.test_simulation import password_file

__all__ = ["password_file"]

QUICK = range(60)
ONCE_FAILED = (95, 98, 105, 126, 187, 315, 491, 763, 841, 1291, 1647, 2316, 2488, 2506, 2639)
ONCE_FAILED += (1146, 4146, 4361, 4896, 4958, 5801, 6031, 7477, 7975, 8717)


def test_a_quick_batch_meets_every_event_and_leaves_what_people_said(password_file):
    outcomes = [play(seed, password_file) for seed in QUICK]
    assert {outcome.seed: outcome.failure for outcome in outcomes if outcome.failure} == {}
    met = sum((outcome.counts for outcome in outcomes), Counter())
    assert [name for name in (*EVENTS, "reports checked at once") if not met[name]] == []
    assert sum(bool(met[f"story {story.__name__}"]) for story in set(STORIES)) >= len(set(STORIES)) - 2
    assert met["checks with one right answer"] > 0.8 * met["checks"]


@pytest.mark.parametrize("seed", ONCE_FAILED)
def test_a_seed_that_once_failed_breaks_no_promise(seed, password_file):
    assert play(seed, password_file).failure is None
