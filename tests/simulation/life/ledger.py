"""Follows every order in which the events and commands may have taken effect on one VIP."""

from dataclasses import dataclass
from functools import cache, partial, wraps

from tests.simulation.life.model import Said

MOST_WORLDS = 5000


class Unjudged(BaseException):
    """Ends a history that has no right answer, even from within a controller. Its text is counted."""


@dataclass(eq=False)
class Archived:
    """What an archive of the device may hold of one VIP."""

    away: frozenset = frozenset()
    states: frozenset = frozenset({Said()})


def _deferred(method):
    """What a command may have done depends on how it ends, so the entries are worked through afterwards."""

    @wraps(method)
    def note(self, *arguments):
        self._entries.append((method, arguments))

    return note


class Ledger:
    """A world is one thing that may have been said, with the stage of each command that is under way."""

    def __init__(self, said, join_on_standby):
        self.states = {said}  # as of the last `settle`
        self._join_on_standby = join_on_standby
        self._worlds, self._commands, self._entries = {(said, frozenset())}, [], []
        self._present, self._evicted = set(said.known), set()
        self._in_doubt = set()  # their admission may have been lost before any controller saw it
        self._unseen = {said}  # since a controller last had time to take a copy
        self._lately = {said}  # since every controller had
        self._stale = set()  # what the device may hold, from a restore until the controllers are at rest
        self._archives, self._has_gone_back = [], False

    @_deferred
    def begin(self, command):
        self._commands.append(command)

    @_deferred
    def end(self, command):
        self._commands.remove(command)
        self._worlds = {
            (said, frozenset(each for each in stages if each[0] is not command))
            for said, stages in self._worlds
            if command.ends(dict(stages).get(command))
        }

    @_deferred
    def install(self, cluster):
        self._present.add(cluster)

    @_deferred
    def evict(self, cluster):
        self._evicted.add(cluster)

    @_deferred
    def admit(self, cluster):
        self._evicted.discard(cluster)

    @_deferred
    def doubt_admission(self, cluster):
        self._in_doubt.add(cluster)

    @_deferred
    def pass_an_hour(self):
        def late(states, away):
            unnoticed = states if self._has_gone_back else ()  # the device may have lost the departure
            return {*unnoticed, *(each._replace(overdue=each.known & away) for each in states)}

        away = {cluster for said in self.states for cluster in said.known} - self._present
        self._start_from(late(self.states, away))
        for archive in self._archives:
            archive.states |= late(archive.states, archive.away)

    @_deferred
    def archive(self, archived):
        archived.states = frozenset(self._said() | self._stale)
        self._archives.append(archived)

    @_deferred
    def witness(self):
        self._unseen = self._said()

    @_deferred
    def restore(self, archived):
        self._has_gone_back = True
        self._worlds |= {(said, stages) for said in self._unseen for _, stages in self._worlds}
        self._worlds |= {(said.marked("open"), stages) for said, stages in self._worlds if _arrived(said)}
        self._worlds |= {(said._replace(overdue=frozenset()), stages) for said, stages in self._worlds}
        self._stale |= archived.states | self._lately

    def settle(self, present):
        """Returns what may have been said, once no command runs and every controller is at rest."""
        for method, arguments in self._entries:
            method(self, *arguments)
            self._spread()
        self._entries, self._present = [], set(present)
        return {
            said
            for said in self._said()
            if present <= said.known - said.overdue and not said.known & self._evicted
        }

    def passed_through(self):
        """Returns all that the device may have held since the last rest. It follows `settle`."""
        return self._lately | self._stale

    def narrow(self, states):
        """Keeps those that the device has borne out."""
        self.states = states
        self._start_from(states)

    def _start_from(self, states):
        self._worlds = {(said, frozenset()) for said in states}
        self._unseen, self._lately, self._stale = set(states), set(states), set()
        self._in_doubt = set()

    def _said(self):
        return {said for said, _ in self._worlds}

    def _spread(self):
        self._stale = _closure(self._stale, self._on_the_device)
        self._worlds = _closure(self._worlds, partial(self._next, cache(self._steps_on_stale)))
        self._unseen |= self._said()
        self._lately |= self._unseen

    def _on_the_device(self, said):
        yield from self._by_controllers(said)
        for command in self._commands:
            yield from (after for after, _ in command.steps(said, None))

    def _next(self, steps_on_stale, world):
        said, stages = world
        yield from ((after, stages) for after in self._by_controllers(said))
        for command in self._commands:
            stage = dict(stages).get(command)
            for after, reached in (*command.steps(said, stage), *steps_on_stale(command, stage)):
                yield after or said, stages - {(command, stage)} | {(command, reached)}

    def _steps_on_stale(self, command, stage):
        """What a command writes there outranks the copies. If it finds nothing to write, that gives None."""
        return {
            (None if after.marked("") == found.marked("") else after, reached)
            for found in self._stale
            for after, reached in command.steps(found, stage)
        }

    def _by_controllers(self, said):
        yield from (said.joined(c, c in self._join_on_standby) for c in self._present - said.known)
        yield from map(said.forgotten, (self._evicted | self._in_doubt) & said.known)
        yield from map(said.expired, said.overdue)
        if self._present - said.known:
            yield from (said.superseded(c) for c in said.overdue if said.split and not said.share(c))


def _arrived(said):
    return said.move and said.move.state == "arrived"


def _closure(start, following):
    found, pending = set(start), list(start)
    while pending:
        new = set(following(pending.pop())) - found
        found |= new
        if len(found) > MOST_WORLDS:
            raise Unjudged("histories with too many possible orders to follow")
        pending += new
    return found
