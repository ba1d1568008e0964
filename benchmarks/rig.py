"""Starts the parts, and measures what a change costs."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from akelb_mocks.clusters import start_clusters
from benchmarks.device import Call, Census, Device
from benchmarks.site import IN_FLIGHT, Site, cpu_seconds

Figures = dict[str, float]

LATENCY = 0.05
QUIET = 3.0  # seconds without a write, after which the device is looked at
LONGEST = 1800.0  # seconds for any one change


@dataclass
class Rig:
    device: Device
    sites: Sequence[Site]

    def wait(self, done: Callable[[], object], pause: float = 0.02) -> float:
        """Returns the time at which it held."""
        deadline = time.time() + LONGEST
        while not done():
            if time.time() > deadline:
                raise TimeoutError(f"a change was not done after {LONGEST:g} s")
            self.sites[0].process.require_running()
            time.sleep(pause)
        return time.time()

    def settle(self, since: float, expected: Census | None, quiet: float = QUIET) -> list[Call]:
        """The requests up to the last write, once the writing has stopped and the device is as expected."""
        looked = 0.0

        def is_settled() -> bool:
            nonlocal looked
            now = time.time()
            if now - max(since, looked) < quiet or writes(self.device.calls(now - quiet)):
                return False
            if not writes(self.device.calls(max(since, looked))):
                return False
            looked = now
            return expected is None or self.device.census() == expected

        self.wait(is_settled, quiet / 10)
        calls = self.device.calls(since)
        last = writes(calls)[-1].at
        return [call for call in calls if call.at <= last]

    def measure(self, change: Callable[[], object], expected: Census | None) -> Figures:
        mock, started = self.device.process, time.time()
        spent = cpu_seconds(mock)
        change()
        calls = self.settle(started, expected)
        return self.figures(calls, started) | {"mock_cpu": cpu_seconds(mock) - spent}

    def figures(self, calls: Sequence[Call], started: float) -> Figures:
        return cost(calls) | {
            "seconds": calls[-1].at - started,
            "floor": len(calls) * self.device.latency / IN_FLIGHT,
        }

    def await_start(self, site: Site) -> None:
        """Until it has read the pools, and fallen silent but for its polls."""
        started = time.time()

        def is_up() -> bool:
            calls = [call for call in self.device.calls(started) if call.user == site.name]
            work = [call for call in calls if not call.is_poll]
            return any(call.path.endswith("/ltm/pool") for call in work) and work[-1].at < time.time() - QUIET

        self.wait(is_up, 0.2)


def writes(calls: Sequence[Call]) -> list[Call]:
    """A save follows any write some time later, and is left out."""
    return [call for call in calls if call.is_write and not call.is_save]


def cost(calls: Sequence[Call]) -> Figures:
    return {
        "requests": len(calls),
        "polls": sum(call.is_poll for call in calls),
        "writes": len(writes(calls)),
        "bytes": sum(call.sent + call.received for call in calls),
        "largest": max((call.received for call in calls), default=0),
    }


def say(what: str, figures: Figures) -> Figures:
    print(f"  {what}:", ", ".join(f"{key} {value:.5g}" for key, value in figures.items()), file=sys.stderr)
    return figures


@contextlib.contextmanager
def rigged(directory: Path, subject: str, clusters: int, latency: float = LATENCY) -> Iterator[Rig]:
    names = [f"cluster-{n}" for n in range(1, clusters + 1)]
    with contextlib.ExitStack() as stack:
        servers = stack.enter_context(start_clusters(directory, names))
        device = stack.enter_context(contextlib.closing(Device(directory / "bigip", latency)))
        sites = [Site(server, n, device, subject, directory) for n, server in enumerate(servers, 1)]
        for site in sites:
            stack.callback(site.stop)
        yield Rig(device, sites)
