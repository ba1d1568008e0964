"""Saves and synchronises the configuration. Until then, a reboot or a failover loses what akelb wrote."""

from __future__ import annotations

from collections.abc import Callable

import structlog

from akelb.config import BigIPConfig
from akelb.errors import AccessDenied, Rejected
from akelb.protocols import Upkeep
from akelb_drivers.bigip.connection import Environment
from akelb_drivers.bigip.failover import Pair, status_of
from akelb_drivers.bigip.unit import Command

log = structlog.get_logger()

REFUSED_PAUSE = 3600.0  # a role that may not do it now is unlikely to be allowed soon
IN_STEP = ("In Sync", "Standalone")


class Keeper:
    def __init__(self, pair: Pair, config: BigIPConfig, env: Environment) -> None:
        self._pair = pair
        self._config = config
        self._clock = env.clock
        self._due: dict[str, float] = {}  # by chore
        self._in_step = True

    def maintain(self, flush: bool) -> Upkeep:
        config = self._config
        if self._pair.changed:
            self._pair.changed = False
            self._in_step = self._pair.standalone
            self._due.setdefault("save", self._clock() + config.save_interval)
            if config.sync_group:
                self._due.setdefault("sync", self._clock())
        self._run("sync", self._sync, flush)
        if config.save_interval:
            self._run("save", self._save, flush)
        if not self._in_step:
            self._in_step = status_of(self._pair.active.get("cm/sync-status")) in IN_STEP
        return Upkeep(unsaved="save" in self._due, unsynced=not self._in_step)

    def _run(self, chore: str, action: Callable[[], None], flush: bool) -> None:
        if chore not in self._due or (self._clock() < self._due[chore] and not flush):
            return
        try:
            action()
            del self._due[chore]
        except (AccessDenied, Rejected) as error:
            self._due[chore] = self._clock() + REFUSED_PAUSE
            mend = f"a Manager may not {chore} the configuration: have an Administrator's job do it"
            log.warning(
                f"{chore}_refused",
                error=str(error),
                **{"mend": mend} if isinstance(error, AccessDenied) else {},
            )

    def _save(self) -> None:
        self._pair.elect().write(Command("POST", "sys/config", {"command": "save"}))

    def _sync(self) -> None:
        arguments = f"config-sync to-group {self._config.sync_group}"
        self._pair.elect().write(Command("POST", "cm", {"command": "run", "utilCmdArgs": arguments}))
