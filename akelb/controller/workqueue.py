"""The objects that need a look. Each waits once, and only one worker has it at a time."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable

from akelb.model import Ref


class WorkQueue:
    """An object's own change is urgent, and overtakes bulk work such as a node change or a resync."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._changed = threading.Condition()
        self._urgent: dict[Ref, float] = {}  # with the time of arrival, oldest first
        self._bulk: dict[Ref, float] = {}
        self._timers: dict[Ref, float] = {}
        self._next_timer = float("inf")
        self._taken: dict[Ref, bool] = {}  # with whether it was urgent

    def add(self, refs: Iterable[Ref], urgent: bool = False) -> None:
        with self._changed:
            now = self._clock()
            for ref in refs:
                if urgent:
                    self._urgent.setdefault(ref, self._bulk.pop(ref, now))
                elif ref not in self._urgent:
                    self._bulk.setdefault(ref, now)
            self._changed.notify_all()

    def take(self, *, timeout: float = 0, express: bool = False) -> Ref | None:
        """`express` takes only urgent work, newest first, so that it gets past a backlog of any kind."""
        with self._changed:
            ref = self._pop(express)
            if ref is None and timeout:
                self._changed.wait(max(0, min(timeout, self._next_timer - self._clock())))
                ref = self._pop(express)
            return ref

    def done(self, ref: Ref, again_at: float | None) -> None:
        with self._changed:
            urgent = self._taken.pop(ref)
            self._timers.pop(ref, None)
            if again_at is not None and again_at <= self._clock():
                self.add([ref], urgent)
            elif again_at is not None:
                self._timers[ref] = again_at
                self._next_timer = min(self._next_timer, again_at)
            self._changed.notify_all()

    def next_timer(self) -> float | None:
        with self._changed:
            return min(self._timers.values(), default=None)

    def oldest_age(self) -> float:
        with self._changed:
            now = self._clock()
            return now - min((*self._urgent.values(), *self._bulk.values()), default=now)

    def __len__(self) -> int:
        """Waiting or being worked on; timers that are not due do not count."""
        with self._changed:
            self._fire_timers()
            return len(self._urgent.keys() | self._bulk.keys() | self._taken.keys())

    def _pop(self, express: bool) -> Ref | None:
        self._fire_timers()
        for waiting in (self._urgent,) if express else (self._urgent, self._bulk):
            ref = next((r for r in (reversed(waiting) if express else waiting) if r not in self._taken), None)
            if ref is not None:
                del waiting[ref]
                self._taken[ref] = waiting is self._urgent
                return ref
        return None

    def _fire_timers(self) -> None:
        now = self._clock()
        if self._next_timer <= now:
            due = [ref for ref, at in self._timers.items() if at <= now]
            self._timers = {ref: at for ref, at in self._timers.items() if at > now}
            self._next_timer = min(self._timers.values(), default=float("inf"))
            self.add(due, urgent=True)
