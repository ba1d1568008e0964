from collections import Counter

from tests.simulation.groups.histories import EVENTS, FAULTS, play
from tests.simulation.test_simulation import password_file

__all__ = ["password_file"]

QUICK = range(18)
ONCE_FAILED = (59,)
MET = ("blink", "PortInUse", "VipClassUnusable", "classes that differ", "addresses that outlast a Service")


def test_a_quick_batch_keeps_each_address_port_and_class(password_file):
    outcomes = [play(seed, password_file) for seed in (*QUICK, *ONCE_FAILED)]
    assert {outcome.seed: outcome.failure for outcome in outcomes if outcome.failure} == {}
    met = sum((outcome.counts for outcome in outcomes), Counter())
    assert [name for name in MET if not met[name]] == []
    assert len([name for name in (*EVENTS, *FAULTS) if not met[name]]) <= 4
