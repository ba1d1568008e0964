"""Reads and writes on one unit. Reads are retried; a failed write is for the planner to deal with."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple
from urllib.parse import urlencode

import structlog
import tenacity

from akelb.config import BigIPConfig
from akelb.errors import AccessDenied, Unavailable
from akelb_drivers.bigip.connection import Environment, Json, Refusal, Reply, Transport, interpret
from akelb_drivers.bigip.login import Login, is_stray

log = structlog.get_logger()

ATTEMPTS = 3
PAGE = 2000  # of small items


class Command(NamedTuple):
    method: str
    path: str  # below /mgmt/tm/
    body: Json | None = None


class Unit:
    def __init__(self, url: str, config: BigIPConfig, transport: Transport, env: Environment) -> None:
        self.url = url
        self.login = Login(url, config, transport, env)
        self._transport = transport
        self._env = env

    def find(self, path: str, query: Mapping[str, object] | None = None) -> Json | None:
        """None where the device says that it has no such object, which is not yet proof."""
        target = f"{path}?{urlencode(query, safe='$,')}" if query else path
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(
                lambda error: isinstance(error, Unavailable) and not isinstance(error, AccessDenied)
            ),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=lambda state: self._env.rng.uniform(0.05, 0.2) * 2**state.attempt_number,
            sleep=self._env.sleep,
            reraise=True,
        )
        try:
            return retrying(lambda: interpret(self.url, self._send(Command("GET", target))))
        except Refusal as refusal:
            if refusal.missing:
                return None
            raise Unavailable(f"{self.url} refused to read {path}: {refusal}") from None

    def get(self, path: str, query: Mapping[str, object] | None = None) -> Json:
        """For what every device has."""
        found = self.find(path, query)
        if found is None:
            raise Unavailable(f"{self.url} says that it has no {path}: it may be restarting")
        return found

    def items(
        self, path: str, *, partition: str = "", select: str = "", expand: bool = False, page: int = PAGE
    ) -> Iterator[Json]:
        """A page at a time. An item can be missed where another is deleted between two pages."""
        query: dict[str, object] = {}
        if partition:
            query["$filter"] = f"partition eq {partition}"
        if select:
            query["$select"] = select
        if expand:
            query["expandSubcollections"] = "true"
        skip = 0
        while True:
            items = self.get(path, {**query, "$top": page, "$skip": skip}).get("items") or []
            yield from items
            if len(items) != page:
                return
            skip += page

    def write(self, command: Command, transaction: str = "") -> Json:
        status: int | None = None
        headers = {"X-F5-REST-Coordination-Id": transaction} if transaction else {}
        self._env.fence()
        try:
            reply = self._send(command, headers, self._env.fence)
            status = reply.status
        finally:
            fields = {"name": (command.body or {}).get("name"), "transaction": transaction}
            log.info(
                "device_write",
                method=command.method,
                path=command.path,
                status=status,
                **{key: value for key, value in fields.items() if value},
            )
        return interpret(self.url, reply)

    def _send(
        self,
        command: Command,
        headers: Mapping[str, str] | None = None,
        before: Callable[[], None] = lambda: None,
    ) -> Reply:
        # A request that got 401 was not carried out, so even a write may go again.
        for _ in range(ATTEMPTS):
            credentials = self.login.headers()
            path = f"/mgmt/tm/{command.path}"
            reply = self._transport.send(
                self.url, command.method, path, command.body, {**credentials, **(headers or {})}, before
            )
            role_lacks_it = "Authorization failed: user=" in reply.message
            if reply.status != 401 or role_lacks_it:
                break
            if not is_stray(reply):
                self.login.refused(credentials)
        if is_stray(reply):
            raise Unavailable(f"{self.url} keeps losing good credentials: it may be overloaded")
        return reply
