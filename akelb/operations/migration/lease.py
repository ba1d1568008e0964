"""Takes the stored run of a migration, and keeps it current while the command works."""

import contextlib
import threading
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from akelb.errors import AkelbError, Superseded, Unavailable, UsageError
from akelb.model.commands.runs import HEARTBEAT, Run, Runs
from akelb.operations.operator import Operator
from akelb.planning.commands.runs import command_for, is_spent

KEPT = 10  # runs that have ended


class Busy(UsageError):
    """Another run covers some of the same VIPs."""


class RunLease:
    """Raises Superseded once another command has taken the run. A hold takes nothing, and is followed."""

    def __init__(self, operator: Operator, run: Run) -> None:
        self._operator, self.run = operator, run
        self._lock = threading.RLock()
        self._beaten_at = operator.timer()

    @classmethod
    def take(cls, operator: Operator, run: Run, *, force: bool = False) -> "RunLease":
        """Stores a run in place of those that share a VIP with it. Unless forced, raises Busy for a live one.

        A run that is resumed must still be as it was read, and no other may have come in between.
        """

        def attempt() -> Run:
            seen = operator.device.runs.read(fresh=True)
            replaced = overlapping(seen, run.health.keys())
            if not force:
                refuse_if_alive(replaced)
                is_gone = run.version and run.version not in (each.version for each in replaced)
                if is_gone or _is_overtaken(run, seen, replaced):
                    raise Busy("another command has changed this migration meanwhile: run the command again")
            # What this run does not cover stays with the old one, which no command then watches.
            rests = [replace(each, health=_without(each, run), attended=False) for each in replaced]
            expired = _expired(operator, [each for each in seen.items if each not in replaced], hurry=force)
            new = [replace(run, attended=True), *(each for each in rests if each.health)]
            return operator.device.runs.replace([*replaced, *expired], new, seen)[0]

        return cls(operator, operator.patiently(attempt))

    def update(self, *, unless_held: bool = False, **changes: Any) -> bool:
        """Stores the changes. Returns False if a hold has kept it from that."""
        with self._lock:
            while not (unless_held and self.run.is_held):
                try:
                    self._store(replace(self.run, **changes))
                    return True
                except Superseded:
                    if not self.follow():
                        raise
            return False

    def _store(self, new: Run) -> None:
        if new.ended:
            new = replace(new, attended=False, health={})
        if new != self.run:
            (self.run,) = self._operator.patiently(
                lambda: self._operator.device.runs.replace([self.run], [new])
            )
            self._beaten_at = self._operator.timer()

    def follow(self) -> bool:
        """Takes the run as a hold, or the end of one, has left it. Returns whether there was such a thing."""
        with self._lock:
            own = self.run
            for run in self._operator.patiently(lambda: self._operator.device.runs.read(fresh=True)).items:
                is_same = (run.started, run.who, run.health) == (own.started, own.who, own.health)
                if is_same and run.attended and run.holds > own.holds:
                    self.run = run
            return self.run is not own

    def beat(self) -> None:
        """Sends a heartbeat if one is due. A device that does not answer is left to the next reading."""
        with self._lock:
            if self.run.attended and self._operator.timer() >= self._beaten_at + HEARTBEAT:
                try:
                    self._operator.device.runs.beat(self.run)
                except Superseded:
                    if not self.follow():
                        raise
                except AkelbError:
                    return
                self._beaten_at = self._operator.timer()
                # After a failover, an unsynced beat would be the standby's own change, and stop every sync.
                self._operator.aside(self._operator.device.saving.pass_on)

    @contextlib.contextmanager
    def held(self) -> Iterator["RunLease"]:
        """Beats during long writes too, and at the end lets the next command in without a wait."""
        stop = threading.Event()

        def beat() -> None:
            with contextlib.suppress(Superseded):  # the command finds that out for itself
                while not stop.wait(1):
                    with contextlib.suppress(Unavailable):
                        self.beat()

        if self._operator.workers > 1:
            threading.Thread(target=beat, name="heartbeat", daemon=True).start()
        try:
            yield self
        finally:
            stop.set()
            with self._lock, contextlib.suppress(AkelbError):  # else the silence tells
                if self.run.attended:
                    self._operator.device.runs.replace([self.run], [replace(self.run, attended=False)])


def overlapping(runs: Runs, ids: Collection[str]) -> list[Run]:
    return [run for run in runs.items if not run.ended and not run.health.keys().isdisjoint(ids)]


def refuse_if_alive(runs: Collection[Run]) -> None:
    for run in runs:
        if run.alive:
            raise Busy(
                f"{run.who} is running `{command_for(run)}` on some of these VIPs, at {run.step}%, so "
                "nothing was changed. --rollback stops it. If that command has died, try again in a minute"
                + ". It is held, and --approve ends that"
                * run.is_held
            )


def _is_overtaken(run: Run, now: Runs, replaced: Sequence[Run]) -> bool:
    """Tells whether another command has worked on these VIPs since this one decided, as while it asked.

    That may have left a hold, a rollback or the next approval. A run that has ended names no VIP any more.
    """
    if run.decided_on is None:
        return False
    news = [each for each in now.items if each.version not in run.decided_on]
    of_move = (each for each in news if (each.source, each.target) == (run.source, run.target))
    return any(each in replaced for each in news) or any(run.wave and (e.wave or e.ended) for e in of_move)


def _expired(operator: Operator, runs: Sequence[Run], *, hurry: bool) -> list[Run]:
    """Returns the oldest runs that are over, so that with one more there are KEPT.

    A run that has stored no end is judged by records that are read after it: in an older reading, a run that
    has begun since looks overridden. A rollback is in a hurry, and leaves those runs to the next migration.
    """
    over = [run for run in runs if run.ended]
    idle = [run for run in runs if not run.alive]
    if len(idle) >= KEPT and idle != over and not hurry:
        found = operator.device.reader.observe_all()
        over = [run for run in idle if is_spent(run, found)]
    return over[: -(KEPT - 1)]


def _without(old: Run, new: Run) -> dict[str, Any]:
    return {key_id: counts for key_id, counts in old.health.items() if key_id not in new.health}
