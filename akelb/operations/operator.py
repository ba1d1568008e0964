"""Reads the device and commits to it on an operator's behalf, while controllers do the same."""

import random
import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

from akelb.changes import Commit, Drains
from akelb.config.spelling import suggestion
from akelb.errors import AkelbError, Conflict, NotDurable, UsageError
from akelb.model import Balancer, Key, Unreadable
from akelb.model.commands.runs import Runs
from akelb.model.commands.selection import Selection, named
from akelb.model.findings import some
from akelb.model.routes import Tables
from akelb.model.steering import Author
from akelb.overview.building import balancers_in_order
from akelb.overview.selecting import require_matches
from akelb.planning.listeners import late_drains
from akelb.planning.listeners.members import next_count, next_deadline
from akelb.planning.listeners.persistence import plan_flush
from akelb.protocols import Device
from akelb.timing import Backoff, retry

ATTEMPTS, RETRY = 8, Backoff(0.1)
ROUNDS = 500  # commits to one load balancer: 100 ports may take a few each
T = TypeVar("T")
Planner = Callable[[Balancer], Commit | None]
"""The next commit for a load balancer as it now stands, or None once there is nothing left to do."""
Outcome = Balancer | AkelbError | None
"""A load balancer as it was left, or why it could not be changed. None: it is gone."""
OnDone = Callable[[Key, Outcome], None]
OnWait = Callable[[int, float], None]
"""Hears how many drains are under way, and the seconds until the last one ends."""


@dataclass(eq=False)
class Operator:
    device: Device
    workers: int = 1
    clock: Callable[[], float] = time.time
    sleep: Callable[[float], None] = time.sleep
    rng: random.Random = field(default_factory=random.Random)
    monotonic: Callable[[], float] | None = None
    who: str = ""
    warn: Callable[[str], None] = lambda text: None
    dry_run: bool = False  # then it does not even save

    def __post_init__(self) -> None:
        self.timer = self.monotonic or self.clock
        self.everything: list[Balancer] = []  # as of the last survey
        self.unreadable: list[Unreadable] = []
        self.routes: Mapping[str, Tables] = {}  # by key id
        self.succeeded: bool | None = None  # once the command has told the history how it ended
        self.waived = ""  # what the last `finish` left to others, as configured
        self._drains: dict[Key, Drains] = {}  # only the thread that changes a key touches its entry
        self._left: dict[Key, Balancer] = {}  # as this command last left them
        self._queued, self._securing = threading.Lock(), threading.Lock()

    @property
    def author(self) -> Author:
        return Author(self.who, int(self.clock()))

    def survey(self, selection: Selection | None = None) -> list[Balancer]:
        """Reads the whole partition afresh, members' health included."""
        self._poll()
        found = self.device.reader.observe_all(polled=True).values()
        self.unreadable = sorted(each for each in found if isinstance(each, Unreadable))
        self.everything, self.routes = balancers_in_order(found), self.device.routes.read()
        return [each for each in self.everything if selection is None or selection.covers_record(each.record)]

    def read(self, key: Key) -> Balancer | None:
        """Reads one load balancer afresh. Raises UsageError if its record cannot be understood."""
        found = self.device.reader.observe([key.id]).get(key.id)
        if isinstance(found, Unreadable):
            raise UsageError(f"the record {found.name} is left untouched, because {found.why}")
        return found

    def tables(self, balancer: Balancer) -> Tables:
        return self.routes.get(balancer.record.key.id, {})

    def require_known(self, clusters: Iterable[str]) -> None:
        """Raises UsageError for a name that the device does not know. Call `survey` first."""
        known = {name for balancer in self.everything for name in balancer.record.entries}
        for cluster in clusters:
            if cluster not in known:
                known.update(self.device.registry.read())
            if cluster not in known:
                hint = suggestion(cluster, sorted(known)) if known else "none has registered"
                raise UsageError(f"the device knows no cluster {cluster!r}; {hint}")

    def require_matches(self, selection: Selection) -> None:
        """Raises UsageError for a part of the selection that matches no VIP. Call `survey` first."""
        try:
            require_matches(selection, (named(each.record) for each in self.everything))
        except UsageError as error:
            unread = "".join(f". {each.name} cannot be read: {each.why}" for each in self.unreadable[:3])
            raise UsageError(f"{error}{unread}") from None

    def runs(self) -> Runs:
        self._poll()
        return self.patiently(lambda: self.device.runs.read(fresh=False))

    def change(
        self,
        balancers: Collection[Balancer],
        planner: Planner,
        on_done: OnDone = lambda key, outcome: None,
        *,
        reread: bool = False,
        go_on: Callable[[], bool] = lambda: True,
    ) -> dict[Key, Outcome]:
        """Applies the planner's commits to each load balancer. One that fails does not stop the others.

        With `reread`, each is read again first. Once `go_on` says no, the rest are left out.
        """

        def one(balancer: Balancer) -> dict[Key, Outcome]:
            return {balancer.record.key: self.converge(balancer, planner, reread)} if go_on() else {}

        return self.in_parallel(one, balancers, on_done)

    def in_parallel(
        self, work: Callable[[T], dict[Key, Outcome]], items: Iterable[T], on_done: OnDone
    ) -> dict[Key, Outcome]:
        def run(item: T) -> dict[Key, Outcome]:
            for key, outcome in (outcomes := work(item)).items():
                self._note(outcome)
                on_done(key, outcome)
            return outcomes

        pool = ThreadPoolExecutor(self.workers)
        try:
            parts = map(run, items) if self.workers == 1 else pool.map(run, items)
            return {key: outcome for part in parts for key, outcome in part.items()}
        finally:
            pool.shutdown(cancel_futures=True)  # after Ctrl-C, only the commits under way finish

    def converge(self, balancer: Balancer, planner: Planner, stale: bool) -> Outcome:
        """Commits until the planner is done. Rereads each time: peers add members under the same version."""
        key, rounds = balancer.record.key, iter(range(ROUNDS))  # a retry goes on with those that are left
        current: Balancer | None = balancer

        def settles() -> bool:
            nonlocal current, stale
            for _ in rounds:
                if stale:
                    current = self.read(key)
                if current is None:
                    return True
                now = self.clock()
                self._drains[key] = drains = late_drains.seeing(
                    self._drains.get(key, Drains()), [current], now
                )
                current = late_drains.prolonged(drains, current)
                if (commit := planner(current)) is None:
                    return True
                self._drains[key] = late_drains.planning(drains, commit, now)
                stale = True
                self.device.writer.apply([commit.capped()])
            return False

        try:
            settled = self.patiently(settles)
        except AkelbError as error:
            return error
        self._note(current)
        return current if settled else Conflict(f"{key} does not stay as it is written, after {ROUNDS} tries")

    def patiently(self, step: Callable[[], T], tries: int = ATTEMPTS) -> T:
        """Retries a step that reads before it writes, and so can be taken again."""
        return retry(step, tries, pause=lambda failures: self.sleep(RETRY.delay(failures, self.rng)))

    def await_drain(self, leaving: Sequence[tuple[Balancer, str]], on_wait: OnWait) -> bool:
        """Sleeps until a cluster's draining members are next due a look. Returns False if none drains."""
        deadlines = [at for each, cluster in leaving if (at := next_deadline(each, cluster)) is not None]
        if deadlines:
            self.checkpoint()  # a failover during the wait must not bring the members back
            now = self.clock()
            on_wait(len(deadlines), max(0, max(deadlines) - now))
            counts = filter(None, (next_count(each, cluster, now) for each, cluster in leaving))
            self.sleep(max(0, min([*deadlines, *counts]) - now))
        return bool(deadlines)

    def checkpoint(self) -> None:
        """Saves and synchronises in mid-command. With threads it does not wait, so it delays no rollback."""

        def secure() -> None:
            with self._securing:
                self._queued.release()
                self.secure_own()

        if self._queued.acquire(blocking=False):  # else one that has yet to start covers this too
            self.aside(secure)

    def aside(self, work: Callable[[], None]) -> None:
        """Does something that the command need not wait for, on a thread if it has any."""
        if self.workers > 1:
            threading.Thread(target=work, name="aside", daemon=True).start()
        else:
            work()

    def secure_own(self) -> None:
        """Saves and synchronises what this command has written, and only warns if that fails."""
        if risks := self.device.saving.secure(only_own=True).risks:
            self.warn(f"what was changed so far is live, but {'; and '.join(risks)}")

    def finish(self, done: str = "") -> None:
        """Saves and synchronises, whoever wrote: an earlier run may have failed to. Raises NotDurable."""
        with self._securing:
            risks, self.waived = self.device.saving.secure()
        if risks:
            what = f"the change ({done.partition(':')[0]})" if done else "what the device has"
            advice = "Once that is fixed, run the command again"
            raise NotDurable(f"{what} is live, but not durable: {'; and '.join(risks)}. {advice}")
        if undone := self.patiently(self._undone):
            raise NotDurable(
                "the device has gone back, as after a sync from the standby, and has lost the change to "
                f"{some(undone)}. Run the command again"
            )

    def _note(self, outcome: Outcome) -> None:
        if isinstance(outcome, Balancer) and outcome.record.intent:
            self._left[outcome.record.key] = outcome

    def _undone(self) -> list[Key]:
        """Returns the VIPs that have an earlier intent than this command left them with."""
        reader, left = self.device.reader, dict(self._left)
        listed = reader.versions().balancers if left else {}
        if all(each.version in listed.get(key.id, ()) for key, each in left.items()):
            return []
        records = (e.record for e in reader.observe_all(polled=True).values() if isinstance(e, Balancer))
        pairs = ((each, left[each.key].record) for each in records if each.key in left)
        return sorted(
            now.key
            for now, then in pairs
            if now.instance == then.instance and now.intent.serial < then.intent.serial
        )

    def _poll(self) -> None:
        """Gives a device that is failing over a second chance, and one that is down no more than that."""
        self.patiently(self.device.reader.versions, tries=2)


def errors(outcomes: Mapping[Key, Outcome]) -> dict[Key, AkelbError]:
    return {key: each for key, each in outcomes.items() if isinstance(each, AkelbError)}


def then_flush(planner: Planner) -> Planner:
    """Extends a planner to move every cluster's persisting clients too, as a controller may be dead.

    What the device has refused before is asked for once more.
    """
    asked: dict[Key, str] = {}  # the version at the first flush; if it is unchanged, that did not land

    def plan(balancer: Balancer) -> Commit | None:
        if commit := planner(balancer):
            return commit
        key = balancer.record.key
        commit = plan_flush(
            balancer, balancer.record.staying, retry=asked.get(key) in (None, balancer.version)
        )
        if commit and commit.flushes:
            asked.setdefault(key, balancer.version)
        return commit

    return plan
