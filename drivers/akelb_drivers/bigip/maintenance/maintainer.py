"""Saves and synchronises the configuration. Until then, a reboot or a failover loses what akelb wrote.

A device does not tell whether it is saved. So every cluster's controller saves after a change that it makes
or sees, after a failover, and before it exits with changes outstanding. An idle controller never saves.
"""

import contextlib
import itertools
import threading
from collections.abc import Callable
from functools import partial

import structlog

from akelb.config import BigIPConfig
from akelb.errors import AccessDenied, AkelbError, Rejected, Unavailable
from akelb.protocols import Durability, Maintenance, Sync, SyncState
from akelb.timing import may_pass, retry
from akelb_drivers.bigip.ltm.connection_counts import seconds_active
from akelb_drivers.bigip.maintenance.others import Others
from akelb_drivers.bigip.maintenance.saving import LONGEST, Saver
from akelb_drivers.bigip.maintenance.syncing import push, read_standing
from akelb_drivers.bigip.rest import ATTEMPTS, Environment, Pair, Unit
from akelb_drivers.bigip.rest.failover import IN_STEP, sync_status

log = structlog.get_logger()

REFUSED_PAUSE = 3600.0  # a role that may not do it now is unlikely to be allowed soon
RETRY_PAUSE = 60.0
PUSH_EVERY = 5  # looks, a second apart, while a command waits for a sync
_SETTINGS = {"save": "bigip.save_interval: 0s", "sync": "bigip.sync: false"}


class Maintainer:
    def __init__(self, pair: Pair, config: BigIPConfig, env: Environment, others: Others) -> None:
        self._pair, self._config, self._others = pair, config, others
        self._timer, self._sleep = env.timer, env.sleep
        self._saver = Saver(env)
        self._lock = threading.Lock()  # the last call may come while a save is still on its way
        self._due: dict[str, float] = {}  # by task
        self._told: dict[str, str] = {}  # the failure last logged, by task
        self._unit: Unit | None = None
        self._in_step, self._blocked = True, False
        self._began: float | None = env.timer()  # until a command has first secured
        self._since: float | None = None  # the first commit that it has failed to secure
        self._owing = False  # a command has written, and not yet secured that

    def maintain(self, *, flush: bool = False) -> Maintenance:
        with self._lock:
            self._note_changes()
            self._run("sync", self._sync, flush)
            self._follow_save(flush)
            if not self._saver.running and self._run("save", self._saver.start, flush):
                self._follow_save(flush)
            if not self._in_step:
                self._check_sync()
            return Maintenance("save" in self._due or self._saver.running, not self._in_step, self._blocked)

    def inherit(self) -> None:
        """Schedules a save of what a killed process may have left. Every start looks at the sync."""
        with self._lock:
            if self._config.save_interval:
                self._due.setdefault("save", self._timer() + self._config.save_interval)

    def sync_state(self) -> SyncState:
        try:
            if self._pair.standalone:
                return SyncState(Sync.IN_STEP)
            return read_standing(self._pair.active, self._config).state
        except Unavailable as error:
            return SyncState(Sync.UNKNOWN, str(error))

    def pass_on(self) -> None:
        """Takes no lock, so that a long save does not hold it up."""
        with contextlib.suppress(AkelbError):  # `secure` reports what keeps a pair apart
            if self._config.sync and not self._pair.standalone:
                unit = self._pair.active
                if group := read_standing(unit, self._config).group:
                    self._push(unit, group)

    def secure(self, *, only_own: bool = False) -> Durability:
        pair, config = self._pair, self._config
        with self._lock:
            if pair.changed:
                pair.changed, self._owing = False, True
            if only_own and not self._owing:
                return Durability()
            since, pair.first_commit = self._since or pair.first_commit or self._began, None
            wanted = {"save": bool(config.save_interval)}
            try:
                wanted |= {} if pair.standalone else {"sync": config.sync}
                risks = self._secure(pair.elect(), wanted, since) if any(wanted.values()) else []
            except Unavailable as error:
                risks = [f"a reboot or a failover may undo it, because {error}"]
            self._owing, self._since, self._began = bool(risks), since if risks else None, None
        left = [task for task, on in wanted.items() if not on]
        settings = ", ".join(_SETTINGS[task] for task in left)
        return Durability(
            tuple(risks), settings and f"akelb does not {' or '.join(left)} the device ({settings})"
        )

    def _secure(self, unit: Unit, wanted: dict[str, bool], since: float | None) -> list[str]:
        """Does the tasks, of which neither depends on the other. Returns the risks that remain."""
        tasks = {"sync": ("failover", self._sync_now), "save": ("reboot", self._save_now)}
        risks = []
        for task, (event, run) in tasks.items():
            try:
                if wanted.get(task):
                    retry(partial(run, unit), ATTEMPTS, may_pass, self._sleep)
            except AccessDenied as error:
                fix = f"use an Administrator, or have another job {task} and set {_SETTINGS[task]}"
                risks.append(f"a {event} would undo it, because the account may not {task} ({error}): {fix}")
            except _NotSynced as error:
                risks.append(f"a {event} would undo it, because {error}")
            except (Rejected, Unavailable) as error:
                risks.append(f"a {event} would undo it, because the {task} failed: {error}")
        if not risks and since is not None and self._may_have_lost(unit, self._timer() - since):
            risks.append("the device has restarted or failed over meanwhile, which may have undone it")
        return risks

    def _may_have_lost(self, unit: Unit, seconds: float) -> bool:
        """Whether the unit has not been active for that long, so that it may have saved an earlier state."""
        active = seconds_active(unit.find("sys/failover") or {})
        return self._pair.elect() is not unit or (active is not None and active < seconds)

    def _save_now(self, unit: Unit) -> None:
        self._saver.start(unit)
        self._saver.follow(LONGEST)

    def _sync_now(self, unit: Unit) -> None:
        """Returns once the standby has what the unit has now, though others may go on writing."""
        until, first = self._timer() + self._config.timeout, None
        for look in itertools.count():
            state, group, commits, moving = read_standing(unit, self._config)
            if state.sync is Sync.IN_STEP or (first and commits and commits.peers_have(first)):
                return
            if not (moving and commits) or (look and self._timer() >= until):
                is_active = self._pair.elect() is unit  # else its advice would overwrite the live unit
                raise _NotSynced(state.why if is_active else f"{unit.url} is no longer the active unit")
            first = first or commits.own
            if group and look % PUSH_EVERY == 0:
                self._push(unit, group)
            self._sleep(1 if look else 0)

    def _sync(self, unit: Unit) -> None:
        state, group, _, _ = read_standing(unit, self._config)
        self._in_step, self._blocked = state.sync is Sync.IN_STEP, state.sync is Sync.BLOCKED
        if self._blocked:
            raise Rejected(state.why)
        if group and self._config.sync:
            self._push(unit, group)

    def _push(self, unit: Unit, group: str) -> None:
        if self._pair.elect() is not unit:
            raise Rejected(f"{unit.url} is no longer the active unit")
        push(unit, group)

    def _follow_save(self, flush: bool) -> None:
        try:
            self._saver.follow(self._config.timeout if flush else 0)
        except (Rejected, Unavailable) as error:
            self._postpone("save", RETRY_PAUSE, "failed", error=str(error))

    def _note_changes(self) -> None:
        """Schedules the work for our changes, and for those of a command or a peer, which may have died."""
        pair, config = self._pair, self._config
        if changed := pair.changed:
            pair.changed = False
        changed |= self._others.have_written()
        unit = pair.last_active
        # An automatic sync does not save on the peer, so a unit that takes over may hold unsaved objects.
        took_over = self._unit is not None and unit is not self._unit
        if config.save_interval and (changed or took_over):
            self._due.setdefault("save", self._timer() + config.save_interval)
        if (changed or unit is not self._unit) and not pair.standalone:
            self._in_step = False
            if "sync" not in self._told:  # else the pause after that failure holds
                self._due["sync"] = self._timer()
        self._unit = unit

    def _run(self, task: str, run: Callable[[Unit], None], flush: bool) -> bool:
        """Runs a task if it is due, and returns whether it was done.

        A task that fails is postponed. Raising would look like an outage, which stops all work.
        """
        if task not in self._due or (self._timer() < self._due[task] and not flush):
            return False
        unit = self._pair.elect()
        unit.login.headers()  # a refused login says nothing of the role
        try:
            run(unit)
        except AccessDenied as error:
            fix = f"a Manager may not {task}: have another job do it, and set {_SETTINGS[task]}"
            self._postpone(task, REFUSED_PAUSE, "refused", error=str(error), mend=fix)
        except Rejected as error:
            self._postpone(task, RETRY_PAUSE, "refused", error=str(error))
        except Unavailable as error:
            if flush:
                raise
            self._postpone(task, RETRY_PAUSE, "failed", error=str(error))
        else:
            del self._due[task]
            self._told.pop(task, None)
            return True
        return False

    def _postpone(self, task: str, pause: float, outcome: str, **fields: str) -> None:
        self._due[task] = self._timer() + pause
        if self._told.get(task) != fields["error"]:
            self._told[task] = fields["error"]
            log.warning(f"{task}_{outcome}", **fields)

    def _check_sync(self) -> None:
        """Reads the sync status. The device accepts a sync that it cannot deliver, so that is repeated."""
        self._in_step = sync_status(self._pair.active, self._config.sync_group) in IN_STEP
        if self._in_step:
            self._blocked = False
            self._due.pop("sync", None)
            self._told.pop("sync", None)
        else:
            self._due.setdefault("sync", self._timer() + RETRY_PAUSE)


class _NotSynced(Rejected):
    """The pair is out of sync, and its message says why."""
