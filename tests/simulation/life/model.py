"""What people have said about one VIP, by the manual's rules. It shares no code with akelb."""

from dataclasses import dataclass
from typing import NamedTuple


class Move(NamedTuple):
    pair: tuple[str, str]  # the source and the target
    split: tuple  # as before the migration
    standby: frozenset  # likewise
    state: str = "open"  # or "arrived", once a command has said so, or "overridden" by a shift


class Said(NamedTuple):
    known: frozenset = frozenset()  # the clusters that have a place, whether or not their Service exists
    standby: frozenset = frozenset()
    split: tuple = ()  # of (cluster, percent), without those at 0
    move: Move | None = None
    overdue: frozenset = frozenset()  # away for more than an hour, and not yet treated so

    def __str__(self):
        shares = " ".join(f"{cluster}={self.share(cluster):.0f}" for cluster in sorted(self.known))
        return shares + (f" (standby: {' '.join(sorted(self.standby))})" if self.standby else "")

    def share(self, cluster):
        weights = dict(self.split) or dict.fromkeys(self.known - self.standby or self.known, 1)
        return 100 * weights[cluster] / sum(weights.values()) if cluster in weights else 0

    def allows(self, shares, serving):
        """Tells whether the device may give these shares while just those clusters can serve."""
        total = sum(map(self.share, serving))
        if not total:
            return shares.keys() <= serving and bool(shares) == bool(serving)
        wanted = {each: 100 * self.share(each) / total for each in serving if self.share(each)}
        slack = 1 + 100 / total  # a point for the ratios, and one for a split's whole percents
        return shares.keys() == wanted.keys() and all(abs(shares[c] - wanted[c]) <= slack for c in wanted)

    def migration(self, pair, *states):
        return self.move if self.move and self.move.pair == pair and self.move.state in states else None

    def marked(self, state):
        return self._replace(move=self.move and self.move._replace(state=state))

    def joined(self, cluster, on_standby):
        added = {cluster} if on_standby else set()
        move = self.move and self.move._replace(standby=self.move.standby | added)
        return self._replace(known=self.known | {cluster}, standby=self.standby | added, move=move)

    def forgotten(self, cluster):
        known = self.known - {cluster}

        def without(held):
            split = tuple(each for each in held.split if each[0] != cluster and len(known) > 1)
            standby = held.standby & known if known - held.standby else frozenset()
            return held._replace(split=split, standby=standby)

        move = without(self.move) if self.move and cluster not in self.move.pair else None
        return without(self)._replace(known=known, move=move, overdue=self.overdue - {cluster})

    def expired(self, cluster):
        if self.share(cluster):
            return self.forgotten(cluster)
        return self._replace(standby=self.standby | {cluster}, overdue=self.overdue - {cluster})

    def superseded(self, cluster):
        """A new cluster comes, over an hour after one at 0 percent left. A split needs two others to last."""
        return self.forgotten(cluster).joined(cluster, on_standby=True)

    def divided(self, percents):
        split = tuple(sorted((cluster, percent) for cluster, percent in percents.items() if percent))
        takers = {cluster for cluster, _ in split}
        return self._replace(
            split=split, standby=self.standby - takers if takers <= self.standby else self.standby
        )

    def stepped(self, pair, step):
        source, target = pair
        percents = self._percents()
        both = percents[source] + percents[target]
        percents[target] = max(percents[target], both * step / 100)
        percents[source] = both - percents[target]
        move = self.migration(pair, "open", "arrived") or Move(pair, self.split, self.standby)
        after = self.divided({cluster: round(percent, 3) for cluster, percent in percents.items()})
        return after._replace(move=move, standby=after.standby - {target} if step == 100 else after.standby)

    def rolled_back(self):
        return self._replace(split=self.move.split, standby=self.move.standby, move=None)

    def emptied(self, pair):
        """The source takes whatever the target has."""
        source, target = pair
        if not self.share(target):
            return self
        percents = self._percents()
        return self.divided(percents | {source: percents[source] + percents[target], target: 0})

    def _percents(self):
        return {cluster: self.share(cluster) for cluster in self.known}


# A command's part in one VIP. `steps` yields each thing that it may do next, with the stage that it has then
# reached, and `ends` tells whether it may have ended at a stage. Both go by the `result` that it reported.


@dataclass(eq=False)
class Shift:
    percents: dict  # empty for --clear
    result: str = "unknown"  # or "done" or "refused"
    away: frozenset = frozenset()  # the clusters that may have had no Service as it ran

    def steps(self, said, stage):
        if self.result == "refused":
            return
        if not said.known:
            yield said, "done"
        elif all(cluster in said.known for cluster, percent in self.percents.items() if percent):
            after = said.divided(self.percents).marked("overridden")
            yield after, "done"
            if said.split and not self.percents:
                moved_away = [each for each in sorted(self.away & said.known) if not said.share(each)]
                for some in (*([each] for each in moved_away), moved_away):
                    yield after._replace(standby=after.standby | {*some}), "done"

    def ends(self, stage):
        return self.result != "done" or stage == "done"


@dataclass(eq=False)
class Rollback:
    pair: tuple[str, str]
    result: str = "unknown"  # or "rolled-back" or "refused"

    def steps(self, said, stage):
        if self.result == "refused":
            return
        if said.migration(self.pair, "open", "arrived"):
            yield said.rolled_back(), "done"
        elif not said.migration(self.pair, "overridden") or not self._keeps_more(said):
            yield said, "done"

    def ends(self, stage):
        return self.result != "rolled-back" or stage == "done"

    def _keeps_more(self, said):
        return said.share(self.pair[1]) > said.rolled_back().share(self.pair[1]) + 1


@dataclass(eq=False)
class Migration:
    pair: tuple[str, str]
    percents: tuple[int, ...]  # the steps, as far as --until
    after_rollback: bool  # one that was cut short, which this command may have to finish
    result: str = "unknown"  # or "arrived", "paused", "degraded" or "refused"

    def steps(self, said, stage):
        if self.result == "refused" or stage in ("back", "out"):
            return
        source, ours = self.pair[0], said.migration(self.pair, "open")
        if not said.share(source):
            yield (said.marked("arrived") if ours and self.result == "arrived" else said), "out"
        if set(self.pair) <= said.known and (ours or not stage):
            for step in self.percents:
                yield said.stepped(self.pair, step), step
        if self.result in ("unknown", "degraded"):
            is_due = not (ours or stage) and said.share(source) and set(self.pair) <= said.known
            if ours:
                yield said.rolled_back().emptied(self.pair), "back"
            elif said.move or not is_due:
                yield said, "back"
            if is_due:
                yield said.emptied(self.pair), "back"  # the check failed before this VIP's first step
            if self.after_rollback and said.migration(self.pair, "open", "arrived"):
                yield said.rolled_back(), "back"

    def ends(self, stage):
        stages = {"arrived": ["out"], "paused": ["out", self.percents[-1]], "degraded": ["back"]}
        return stage in stages.get(self.result, [stage])
