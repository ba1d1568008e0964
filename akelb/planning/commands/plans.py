"""Says how far a plan has come, from the device alone. Its latest wave is a stored run."""

from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from akelb.model import Balancer
from akelb.model.commands.runs import Run, RunState
from akelb.planning.commands.migrating import Move
from akelb.planning.commands.runs import UNFINISHED, Standing, gone_back, standing


class PlanState(StrEnum):
    MOVING = "moving"
    WAITING = "waiting"  # for an approval within a wave
    HELD = "held"
    UNWATCHED = "unwatched"
    ROLLING_BACK = "rolling-back"
    ROLLED_BACK = "rolled-back"
    PARTLY = "partly"  # its wave has arrived, but for VIPs that went back alone
    BETWEEN_WAVES = "between-waves"
    ARRIVED = "arrived"


class PlanProgress(NamedTuple):
    run: Run  # of the wave that it is at
    state: PlanState
    vips: dict[str, int]  # the source's shared VIPs, in a wave or not: pending, moving and arrived


def current_waves(runs: Iterable[Run], balancers: Sequence[Balancer]) -> dict[Move, Run]:
    """Returns the wave that each plan is at: the one under way, which ends first, or else the latest."""

    def order(run: Run) -> tuple[bool, int, bool, int]:
        return standing(run, balancers) in UNFINISHED, run.started, not run.ended, -run.waves_left

    return {Move(run.source, run.target): run for run in sorted((e for e in runs if e.wave), key=order)}


def plans(runs: Iterable[Run], balancers: Sequence[Balancer]) -> Iterator[PlanProgress]:
    """Yields one plan for each source and target, unless a person has undone it or the source has left."""
    for move, run in current_waves(runs, balancers).items():
        records = [each.record for each in balancers if move.has_source(each.record)]
        shared = [record for record in records if not record.key.cluster]
        arrived = sum(map(move.is_done, shared))
        moving = sum(move.has_begun(record) and not move.is_done(record) for record in shared)
        vips = {"pending": len(shared) - arrived - moving, "moving": moving, "arrived": arrived}
        found = standing(run, balancers)
        is_undone = found is Standing.ARRIVED and not arrived
        if shared and found is not Standing.OVERRIDDEN and not is_undone:
            yield PlanProgress(
                run, _state(run, found, vips["pending"], bool(gone_back(run, balancers))), vips
            )


def _state(run: Run, found: Standing, pending: int, is_partial: bool) -> PlanState:
    if found not in UNFINISHED:
        if found is Standing.ROLLED_BACK:
            return PlanState.ROLLED_BACK
        if is_partial:
            return PlanState.PARTLY
        return PlanState.BETWEEN_WAVES if pending and run.waves_left else PlanState.ARRIVED
    if found is Standing.UNWATCHED:
        return PlanState.UNWATCHED
    if run.state is RunState.ROLLING_BACK:
        return PlanState.ROLLING_BACK
    if run.is_held:
        return PlanState.HELD
    return PlanState.WAITING if found is Standing.PAUSED else PlanState.MOVING
