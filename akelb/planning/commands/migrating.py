"""Whether a VIP can move from one cluster to another, the split of each step, and the way back."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

from akelb.changes import Commit
from akelb.model import Balancer, Condition, Migration, Reason, Record, Socket, family, unready
from akelb.model.steering import NOBODY, Author
from akelb.planning.commands.shifting import plan_weights
from akelb.planning.listeners.persistence import why_clients_stay
from akelb.planning.traffic import intents
from akelb.planning.traffic.explaining import statement
from akelb.planning.traffic.fitness import Fitness, candidates, fitness, sockets_of
from akelb.planning.traffic.shares import (
    achieved_shares,
    configured_shares,
    intended_shares,
    percent,
    serving,
)

TOLERATED_LOSS = 10  # percent of the target's healthy members
_FAILING = "failing"  # in a baseline, after a socket


@dataclass(frozen=True)
class Move:
    source: str
    target: str

    def has_begun(self, record: Record) -> bool:
        migration = record.migration
        return migration is not None and (migration.source, migration.target) == (self.source, self.target)

    def has_source(self, record: Record) -> bool:
        """Tells whether the source is in the VIP, or would come back to a share or to this migration."""
        if self.source in record.away:
            return self.has_begun(record) or percent(record, self.source) != 0
        return self.source in record.staying

    def is_done(self, record: Record) -> bool:
        """Tells whether the intent has all that the move asks for, whatever the device does at the moment."""
        return record.split is not None and not record.split.get(self.source)

    def obstacles(self, balancer: Balancer) -> list[Condition]:
        """Returns why the target cannot take over what the source serves."""
        record = balancer.record
        if record.key.cluster:
            annotation = "mci" if record.key.kind == "Ingress" else "mclb"
            return [unready(Reason.PRIVATE, f'private to {record.key.cluster}: set {annotation} to "true"')]
        found = _as_obstacles(fitness(balancer, self.target, replacing=self.source))
        if self.target in record.entries:
            return found
        fix = f": apply the same {record.key.kind} there. If it is applied, `akelb status` there says why"
        return [cause._replace(message=cause.message + fix) for cause in found]

    def doubts(self, balancer: Balancer) -> list[Condition]:
        """Returns what only a person can vouch for. It is asked once, before a run begins."""
        return fitness(balancer, self.target).of(Reason.SUBNET_UNKNOWN)

    def obstacles_to_return(self, balancer: Balancer) -> list[Condition]:
        """The way back restores the source's clients too, so its ranges are no obstacle."""
        found = _as_obstacles(fitness(balancer, self.source))
        return [cause for cause in found if cause.reason != Reason.SOURCE_RANGES_DIFFER]

    def overriding(self, balancer: Balancer) -> list[Condition]:
        """Reports a shift that ended this migration, if it has left the target more than a rollback would."""
        record, last = balancer.record, balancer.record.intent.migration
        if last is None or not last.overridden or Move(last.source, last.target) != self:
            return []
        before = self._present(replace(balancer, record=intents.restored(record)))
        if self._present(balancer)[self.target] <= before[self.target]:
            return []
        words = " ".join(f"{cluster}={share}" for cluster, share in sorted(before.items()))
        where = f"--namespace {record.key.namespace} --name {record.key.name}"
        message = (
            f"its migration was overridden, and the intent is now {statement(record.intent)}: "
            f"for the shares from before it, run `akelb shift {words} {where}`"
        )
        return [unready(Reason.OVERRIDDEN, message)]

    def rivals(self, record: Record) -> list[Condition]:
        """Reports another migration of this VIP, unless it has finished: then this one replaces it."""
        other = record.migration
        if other is None or self.has_begun(record) or not (record.split or {}).get(other.source):
            return []
        return [other_migration(other)]

    def health(self, balancer: Balancer, cluster: str) -> dict[Socket, int]:
        """Counts the cluster's members that are up, enabled and serving, on each socket of the source."""
        return {
            socket: sum(bool(member.healthy) for member in candidates(balancer, cluster, socket))
            for socket in sockets_of(balancer, self.source)
        }

    def baseline(self, balancers: Iterable[Balancer]) -> dict[str, dict[str, int]]:
        """Returns the target's health as a run stores it: by key id, and by socket."""
        return {each.record.key.id: self._baseline(each) for each in balancers}

    def _baseline(self, balancer: Balancer) -> dict[str, int]:
        """A node that has just lost its pod is still up for seconds, and would then count as a loss."""
        entry = balancer.record.entries.get(self.target)
        pods = entry.spec.serving if entry else None
        most, health = Counter(map(family, pods or ())), self.health(balancer, self.target)
        failing = {f"{each} {_FAILING}": n for each in health if (n := self._failing(balancer, each))}
        return failing | {
            str(socket): count if pods is None else min(count, most[family(socket.address)])
            for socket, count in health.items()
        }

    def _failing(self, balancer: Balancer, socket: Socket) -> int:
        """Counts the target's members that should serve, and fail their monitors."""
        entry = balancer.record.entries.get(self.target)
        meant = serving(entry, candidates(balancer, self.target, socket)) if entry else ()
        return sum(member.healthy is False for member in meant)

    def degradation(self, baseline: Mapping[str, int], now: Balancer) -> list[Condition]:
        """A node that has left, pods that have packed, and a port that the source has gained are none."""
        health, causes = self.health(now, self.target), []
        for socket, count in health.items():
            had = baseline.get(str(socket), 0)
            failed = self._failing(now, socket) - baseline.get(f"{socket} {_FAILING}", 0)
            if 100 * min(had - count, failed) > TOLERATED_LOSS * had > 0:
                message = f"{self.target} fell from {had} to {count} healthy members on {socket}"
                causes.append(unready(Reason.DEGRADED, message))
        known = [socket for socket in health if str(socket) in baseline]
        if not known or len(known) == len(health):
            return self.obstacles(now) or causes
        return _as_obstacles(fitness(now, self.target, known)) or causes

    def split(self, balancer: Balancer, step: int) -> dict[str, int]:
        """Returns the split for a step. Only the last empties the source, and none lowers the target."""
        present = self._present(balancer)
        both = present[self.source] + present[self.target]
        goal = both if step == 100 else min(max(1, both * step // 100), both - 1)
        goal = max(goal, present[self.target])
        return present | {self.source: both - goal, self.target: goal}

    def has_reached(self, balancer: Balancer, step: int) -> bool:
        return self.split(balancer, step) == self._present(balancer)

    def has_arrived(self, balancer: Balancer) -> bool:
        """Tells whether the target has taken over, going by the device's own weights and monitors."""
        record = balancer.record
        if self.has_source(record) and (record.split is None or record.split.get(self.source)):
            return False
        if persisting(balancer, self.source):
            return False
        shares = (achieved_shares(balancer.listeners[socket]) for socket in sockets_of(balancer, self.source))
        return not self.obstacles(balancer) and not any(self.source in each for each in shares)

    def plan_step(
        self, balancer: Balancer, step: int, run_started: int = 0, by: Author = NOBODY
    ) -> Commit | None:
        record = balancer.record
        if not self.is_done(record):
            record = intents.stepped(
                record, self.source, self.target, self.split(balancer, step), run_started, by
            )
        return plan_weights(balancer, record)

    def plan_rollback(
        self, balancer: Balancer, why: str = "", by: Author = NOBODY, failed_run: int | None = None
    ) -> Commit | None:
        """Plans the way back. `failed_run` is the `started` of a run whose target has failed.

        Then the source also takes any share that the target had before, even if no step has come here yet.
        """
        record, split, present = balancer.record, None, self._present(balancer)
        if not self.has_begun(record):
            is_untouched = failed_run not in (None, record.intent.run) and not self.rivals(record)
            if not (is_untouched and present[self.target] and self.has_source(record)):
                return None
            record = intents.stepped(record, self.source, self.target, present, failed_run or 0, by)
        before = self._present(replace(balancer, record=intents.restored(record)))
        if failed_run is not None and before[self.target]:
            split = before | {self.source: before[self.source] + before[self.target], self.target: 0}
        return plan_weights(balancer, intents.rolled_back(record, why, by, split))

    def only_what_stops(self, commit: Commit) -> Commit | None:
        """Leaves out of a rollback the ratios that can wait, as the target gets no connection anyway."""
        before, after = commit.before, commit.after
        assert before is not None
        assert after is not None
        listeners = {}
        for socket, listener in after.listeners.items():
            old = before.listeners[socket].members
            if not configured_shares(after.record, listener).get(self.target):
                regrouped = {
                    a: m
                    for a, m in listener.members.items()
                    if (m.group, m.lent) != (old[a].group, old[a].lent)
                }
                listener = replace(listener, members={**old, **regrouped})
            listeners[socket] = listener
        after = replace(after, listeners=listeners)
        return None if after == before else replace(commit, after=after)

    def _present(self, balancer: Balancer) -> dict[str, int]:
        """Returns the intent as whole percents that sum to 100. A failover is no part of it."""
        shares = intended_shares(balancer) or {self.source: 100}
        return dict.fromkeys([self.source, self.target, *balancer.record.staying], 0) | _whole(
            shares, self.target
        )


def persisting(balancer: Balancer, cluster: str) -> list[Condition]:
    problem = why_clients_stay(balancer, [cluster])
    return [unready(Reason.CLIENTS_PERSIST, problem)] if problem else []


def other_migration(other: Migration) -> Condition:
    advice = f"finish it, or undo it with --from {other.source} --to {other.target} --rollback"
    return unready(
        Reason.OTHER_MIGRATION, f"it is in a migration from {other.source} to {other.target}: {advice}"
    )


def _as_obstacles(found: Fitness) -> list[Condition]:
    """To `migrate`, a member without a pod behind it is no healthy member."""
    return [
        cause._replace(reason=Reason.NO_HEALTHY_MEMBER) if cause.reason == Reason.NO_ENDPOINTS else cause
        for cause in found.but(Reason.SUBNET_UNKNOWN)
    ]


def _whole(shares: Mapping[str, float], favoured: str) -> dict[str, int]:
    """Rounds shares to sum to 100: `favoured` up, none to 0, and the largest others take the difference.

    `favoured` gives way only once all the others are down to 1. Of more than 100 clusters some must get 0,
    so there the running total is rounded up, which moves no share by a whole percent.
    """
    total = sum(shares.values())
    exact = {cluster: 100 * share / total for cluster, share in shares.items() if share}
    if len(exact) > 100:
        order = sorted(exact, key=lambda cluster: cluster != favoured)
        marks = [math.ceil(round(mark, 6)) for mark in accumulate((exact[c] for c in order), initial=0.0)]
        return {cluster: high - low for cluster, (low, high) in zip(order, pairwise(marks), strict=True)}
    exact = {cluster: round(share, 6) for cluster, share in exact.items()}
    whole = {c: max(1, math.ceil(share) if c == favoured else round(share)) for c, share in exact.items()}
    for cluster in sorted(whole, key=lambda c: (c != favoured and whole[c] > 1, whole[c]), reverse=True):
        whole[cluster] = max(1, whole[cluster] + 100 - sum(whole.values()))
    return whole
