"""Describes the migrations that the device remembers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from akelb.model import Balancer, Reason
from akelb.model.commands.runs import Run, RunState
from akelb.model.findings import some
from akelb.overview.values import MigrationRun, Problem
from akelb.planning.commands.plans import PlanState, plans
from akelb.planning.commands.runs import UNFINISHED, Standing, command_for, gone_back, standing, without_run
from akelb.timing import timestamp


def describe_run(run: Run, balancers: Sequence[Balancer], *, is_latest: bool = True) -> MigrationRun:
    state = standing(run, balancers)
    rolling_back = run.state is RunState.ROLLING_BACK and state in (Standing.WATCHED, Standing.UNWATCHED)
    if rolling_back:
        resume = f"{command_for(replace(run, checks=(), wave=''))} --rollback"
    else:
        resume = command_for(run, approve=run.is_held or bool(run.wave and state is not Standing.UNWATCHED))
    returned = tuple(map(str, gone_back(run, balancers)))
    has_gone_back = state is Standing.ROLLED_BACK or (state is Standing.ARRIVED and bool(returned))
    is_stopped = is_latest and bool(run.wave) and has_gone_back
    progress = plans([run], balancers) if is_latest else ()
    if is_between_waves := any(each.state is PlanState.BETWEEN_WAVES for each in progress):
        resume = command_for(run)  # which says what the next wave waits for
    is_waiting = state in (Standing.PAUSED, Standing.UNWATCHED) or (run.is_held and run.alive)
    return MigrationRun(
        source=run.source,
        target=run.target,
        namespace=run.selection.namespace,
        name=run.selection.name,
        selection=run.selection,
        run_id=run.label or None,
        state=state.value,
        rolling_back=rolling_back,
        why=run.why or None,
        who=run.who,
        started=timestamp(run.started),
        step=run.step,
        steps=run.steps,
        pause=run.pause,
        checks=run.checks,
        resume=resume if is_waiting or is_stopped or is_between_waves else None,
        wave=run.wave or None,
        held=run.is_held and state in UNFINISHED,
        returned=returned,
    )


def warnings_of_lost_runs(runs: Iterable[Run], balancers: Sequence[Balancer]) -> Iterator[Problem]:
    for move, keys in without_run(runs, balancers).items():
        yield Problem(
            Reason.MIGRATION_UNWATCHED,
            f"the device has no run for the migration of {some(keys)} from {move.source} to {move.target}: "
            "run its `akelb migrate` again and approve what that waits for, or add --rollback",
        )


def problems_of_runs(runs: Iterable[MigrationRun]) -> Iterator[Problem]:
    for run in runs:
        if run.state != Standing.UNWATCHED:
            continue
        move = f"the migration from {run.source} to {run.target}"
        if run.rolling_back:
            message = f"the rollback of {move} is unfinished: finish it with `{run.resume}`"
        else:
            message = (
                f"nothing watches {move}, at {run.step}%: resume it with `{run.resume}`, or add --rollback"
            )
        yield Problem(Reason.MIGRATION_UNWATCHED, message)
