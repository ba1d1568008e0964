"""One history: a storm, the calm after it, and the deletion of everything."""

import logging
import tempfile
import traceback
from collections import Counter
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import structlog

from akelb.sources.objects import is_deleting, published, uid
from akelb_drivers.bigip.maintenance.maintainer import RETRY_PAUSE
from akelb_drivers.bigip.sweeping import GRACE
from akelb_mocks.bigip import Device
from akelb_mocks.inspection import LASTING
from tests.simulation import storm
from tests.simulation.promises import Broken, require
from tests.simulation.simulation import FREE_VIPS, Simulation

SWEEPS = 3  # resyncs: one sees that an object is no longer new, and two, `GRACE` apart, that it is unused


class Outcome(NamedTuple):
    seed: int
    failure: str | None
    trace: list[str]
    counts: Counter


@contextmanager
def workplace():
    """Silences the log, and gives the password file that `play` needs."""
    before = structlog.get_config()
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))
    try:
        with tempfile.TemporaryDirectory() as directory:
            (path := Path(directory, "password")).write_text(Device().password)
            yield path
    finally:
        structlog.configure(**before)


def play(seed, password_file, simulation=Simulation, weather=storm.Storm):
    """Registration is long, so only one history in ten begins before it."""
    failure = None
    with closing(simulation(seed, password_file, registered(password_file) if seed % 10 else None)) as sim:
        try:
            events = weather(sim)
            events.run()
            _calm(sim)
            events.check_outcome()
            _stay_quiet(sim)
            _delete_everything(sim)
        except Broken as broken:
            failure = str(broken)
        except Exception:
            failure = traceback.format_exc()
    return Outcome(seed, failure, sim.trace, sim.counts)


@cache
def registered(password_file):
    with closing(Simulation(0, password_file)) as sim:
        for cluster in sim.clusters.values():
            sim.start(cluster)
        sim.rest()
        return sim.device.snapshot()


def _calm(sim):
    sim.note("the faults stop")
    sim.rest()
    for name in sorted(sim.promises.state.evicted):
        storm.evict(sim, name)
        sim.rest()
        state = sim.promises.state
        held = [key for key in state.records if name in state.entries(key)]
        require(not held, "6", f"{name} is evicted, and still in {held}")
        storm.admit(sim, name)
        sim.rest()
    sim.resync()
    state = sim.promises.state
    for cluster in sim.clusters.values():
        for name in cluster.services:
            _check_served(sim, cluster, name)
        for key in state.records:
            if entry := state.entries(key).get(cluster.name):
                stuck = not cluster.wants(entry.uid) and not is_conflict(sim, cluster, key.name)
                require(not stuck, "6", f"{cluster.name} is still in {key}")


def is_conflict(sim, cluster, name):
    """Only a rollback, or an eviction and a prune, can take a published VIP away."""
    service, key, state = cluster.services.get(name), cluster.key(name), sim.promises.state
    if not service or cluster.report(name).reason != "AddressConflict":
        return False
    holders = {each for each in state.records if state.addresses(each) == published(service)}
    return (
        sim.promises.may_have_lost(cluster, key) and key not in holders and (holders or key in state.records)
    )


def _taken(sim, cluster):
    """The VIPs of the records, and those that the cluster still publishes though the device has lost them."""
    state = sim.promises.state
    held = {state.addresses(key) for key in state.records}
    lost = {published(each) for name, each in cluster.services.items() if is_conflict(sim, cluster, name)}
    return held | lost


def _check_served(sim, cluster, name):
    service, key, state = cluster.services[name], cluster.key(name), sim.promises.state
    who, report = f"{cluster.name}'s {name}", cluster.report(name)
    require(not is_deleting(service), "6", f"{who} is still being deleted")
    require(report, "8", f"{who} says nothing")
    exhausted = report.reason == "PoolExhausted" and len(_taken(sim, cluster)) == len(FREE_VIPS)
    if exhausted or is_conflict(sim, cluster, name):
        return
    entry = state.entries(key).get(cluster.name)
    require(entry and entry.uid == uid(service), "6", f"{who} is not in its VIP: {report.message}")
    require(published(service) == state.addresses(key), "6", f"{who} publishes {published(service)}")
    waits = report.reason == "WaitingForEndpoints" and not cluster.is_ready(name)
    require(waits or report.reason == "Serving", "6", f"{who} says {report.reason}: {report.message}")
    members = {member.address: member.enabled for member in state.of(key, cluster.name)}
    wanted = {} if waits else dict.fromkeys(cluster.nodes, True)
    require(members == wanted, "6", f"{who} has the members {members}, and not {sorted(wanted)}")


def _stay_quiet(sim):
    _sweep(sim, lambda: _unused(sim))
    if any(leader.is_sync_blocked for leader in sim.leaders.values()):
        sim.clock.advance(RETRY_PAUSE)  # a failover back may have made the sync safe
        sim.resync()
    if any(not record.entries for record in sim.promises.state.records.values()):
        sim.resync()  # only a whole read tells a cluster of a reservation that a peer has just made
    writes = sim.counts["writes"]
    restarted, resynced = sim.rng.sample(list(sim.leaders.values()), 2)
    sim.note(f"{resynced.name} resyncs")
    restarted.kill()
    resynced.resync = True
    sim.rest()
    require(sim.counts["writes"] == writes, "9", "a resync or a restart wrote something")


def _delete_everything(sim):
    sim.note("every Service is deleted")
    for cluster in sim.clusters.values():
        for name in list(cluster.services):
            cluster.delete(name)
    sim.rest()
    left = [(cluster.name, name) for cluster in sim.clusters.values() for name in cluster.services]
    require(not left, "6", f"the deletion of {left} does not end")
    if reserved := sim.promises.state.records:
        excused = sim.counts["vanish"] or sim.counts["evict"] or sim.promises.rolled_back
        require(excused, "2", f"{', '.join(map(str, reserved))} is reserved for no reason")
        storm.prune(sim)
        sim.rest()
    sweep_everything(sim)


def sweep_everything(sim):
    _sweep(sim, lambda: _made(sim))


def _sweep(sim, leftovers):
    if any(item.name.startswith(("akelb-proof_", "akelb-wait_")) for item in leftovers()):
        sim.clock.advance(3601)  # until then, a proof or a commit may be under way
    for _ in range(SWEEPS):
        if leftovers():
            sim.clock.advance(GRACE)
            sim.resync()
    require(not leftovers(), "2", f"left over: {sorted(item.name for item in leftovers())}")


def _made(sim):
    made = sim.promises.state.items - sim.promises.foreign
    return [item for item in made if not item.name.startswith(LASTING)]


def _unused(sim):
    """Nodes, monitors and profiles that nothing refers to, and what a proof or a lost race left."""
    supports = ("ltm/node", "ltm/monitor", "ltm/profile")
    return [
        item
        for item in _made(sim)
        if item.name.startswith(("akelb-proof_", "akelb-wait_"))
        or (item.kind.path.startswith(supports) and not sim.device.store.users(item.key))
    ]
