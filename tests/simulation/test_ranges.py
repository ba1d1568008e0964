from collections import Counter

from tests.simulation.ranges.histories import play
from tests.simulation.test_simulation import password_file

__all__ = ["password_file"]

QUICK = range(20)
ONCE_FAILED = (167, 186, 197, 212, 276, 560)
MET = ("refused edits", "install", "shift", "migrate", "roll_back", "wipe", "checks with nobody in common")


def test_a_quick_batch_admits_the_clients_that_people_wrote(password_file):
    outcomes = [play(seed, password_file) for seed in (*QUICK, *ONCE_FAILED)]
    assert {outcome.seed: outcome.failure for outcome in outcomes if outcome.failure} == {}
    met = sum((outcome.counts for outcome in outcomes), Counter())
    assert [name for name in (*MET, "commits that open", "commits that close") if not met[name]] == []
    assert met["checks with one right answer"] > 0.7 * met["checks"]
