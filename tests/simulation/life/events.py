"""What happens in ordinary life. An event returns whether it could happen, and otherwise does nothing."""

from functools import partial, wraps
from typing import NamedTuple

from tests.simulation.cluster import SHARED
from tests.simulation.life import model
from tests.simulation.life.judge import Judge
from tests.simulation.life.ledger import Archived
from tests.simulation.life.terminal import Terminal
from tests.simulation.promises import require

HOUR = 3600
EVENTS = []  # their names


class Archive(NamedTuple):
    snapshot: tuple
    held: dict  # by VIP


class Impossible(Exception):
    """The event cannot happen as things stand."""


def event(method):
    EVENTS.append(method.__name__)
    return counted(method)


def counted(method):
    """Counts the event, and its pair with the one before and with each that is still under way."""
    name = method.__name__

    @wraps(method)
    def happen(self, *arguments, **options):
        earlier = self.under_way() | {self.last}
        try:
            method(self, *arguments, **options)
        except Impossible:
            return False
        self.site.counts.update([name, *(f"{each} > {name}" for each in earlier if each)])
        self.last = name
        self.since_rest.append(name)
        return True

    return happen


class Life:
    def __init__(self, site, judge=Judge):
        self.site, self.rng, self.judge = site, site.rng, judge(site)
        self.ledgers = self.judge.ledgers
        self.last, self.since_rest = "", []
        self.uninstalled, self.podless = set(), set()  # of (cluster, VIP)
        self._terminals, self._contested = [], set()
        self._unfinished = {}  # by cluster: the `evict` or `admit` that may have to be run again
        self._cut_short = set()  # the pairs of the rollbacks that did not finish
        self._archives, self._lasting = [], 0  # and how many of them are from before the last rest
        self._anchors = {}  # by VIP: the clusters that hold its address and a current copy of its intent
        for cluster in site.clusters.values():
            site.start(cluster)
        self._note_rest()

    def under_way(self):
        lasting = {
            "uninstall": self.uninstalled,
            "stop_pods": self.podless,
            "stop_controllers": self.stopped(),
            "evict": self.judge.evicted,
            "lose_packets": self.judge.deaf("web"),
        }
        commands = {each.name.partition("-")[0] for each in self.running()}
        return commands | {name for name, holds in lasting.items() if holds}

    def stopped(self):
        return sorted(self.site.clusters.keys() - self.site.leaders.keys())

    def running(self):
        return [each for each in self._terminals if not each.done]

    # Time

    def go_on(self, seconds, turns):
        """Often ends in the middle of somebody's work."""
        site, until = self.site, self.site.clock.now + seconds
        for _ in range(turns):
            if not site.turn(until):
                site.clock.now = max(site.clock.now, until)
                return
            site.clock.advance(0.01)

    def wait(self):
        """Until the commands have ended, and the controllers that run have nothing to do."""
        self._rest()
        if {"wipe", "restore"}.isdisjoint(self.since_rest):
            for name, ledger in self.ledgers.items():
                if witnesses := self._anchors[name] & self.site.leaders.keys():
                    self._anchors[name] = witnesses
                    ledger.witness()

    def settle(self):
        """Starts every controller, waits for all to rest, and judges the device."""
        while self.stopped():
            self.start_controller()
            self.go_on(self.rng.choice((0, 3, 40)), 60)
        self._rest()
        if not {"wipe", "restore"}.isdisjoint(self.since_rest):
            self._rest(resync=True)
            if "wipe" in self.since_rest and self.judge.evicted:
                self.judge.excuse_a_stand_in()
            self._repeat(sorted(self._unfinished))
        self._repeat([cluster for cluster, (_, terminal) in self._unfinished.items() if terminal.status != 0])
        if "wipe" in self.since_rest and not {"install", "admit"}.isdisjoint(self.since_rest):
            self.judge.excuse_a_newcomer_that_came_first()
        self.judge.check_at_rest()
        self._note_rest()

    def _rest(self, resync=False):
        storming, self.site.storming = self.site.storming, False
        self.site.resync() if resync else self.site.rest()
        self.site.storming = storming

    def _repeat(self, clusters):
        for cluster in clusters:
            terminal = self._run(self._unfinished[cluster][0], f"{self._unfinished[cluster][0]} {cluster}")
            self._rest()
            if terminal.status and "restore" in self.since_rest:  # to the middle of the eviction, as it says
                self._run("evict", f"evict {cluster}")
                self._rest()
                terminal = self._run(terminal.name.partition("-")[0], terminal.line)
                self._rest()
            require(terminal.status == 0, "6", f"`{terminal.line}` fails on a site at rest")

    def _note_rest(self):
        self.since_rest, self._unfinished, self._lately_away = [], {}, set(self.uninstalled)
        self._anchors = {name: self.judge.knowing(name) for name in SHARED}
        self.take_archive()
        self._lasting = len(self._archives)

    # In the clusters

    @event
    def uninstall(self, cluster, name):
        if cluster not in self.judge.present(name) or not self._release(cluster, [name]):
            raise Impossible
        self.site.note(f"{name} is deleted in {cluster}")
        self.site.clusters[cluster].delete(name)
        if self.rng.random() < 0.5:
            self.site.clusters[cluster].set_ready(name, False)
        self.uninstalled.add((cluster, name))
        self._lately_away.add((cluster, name))
        self.podless.discard((cluster, name))

    @event
    def install(self, cluster, name):
        services = self.site.clusters[cluster].services
        if (cluster, name) in self.uninstalled and cluster in self.site.leaders:
            for _ in range(100):  # as Helm waits for the finalizer
                if name in services:
                    self.go_on(1, 10)
        if name in services:
            raise Impossible
        self.site.note(f"{name} is deployed in {cluster}")
        self._deploy(cluster, name)
        self.uninstalled.discard((cluster, name))
        if cluster not in self.judge.evicted:
            self.ledgers[name].install(cluster)

    def _deploy(self, cluster, name):
        self.site.clusters[cluster].deploy(name, ready=True)

    @event
    def pass_an_hour(self):
        if not self.uninstalled:
            raise Impossible
        self.settle()
        self.site.note("an hour passes")
        self.site.clock.advance(HOUR + 60)
        for ledger in self.ledgers.values():
            ledger.pass_an_hour()

    @event
    def stop_pods(self, cluster, name):
        if cluster not in self.judge.serving(name):
            raise Impossible
        self.site.note(f"{name} has no ready pod in {cluster}")
        self.site.clusters[cluster].set_ready(name, False)
        self.podless.add((cluster, name))

    @event
    def start_pods(self, cluster, name):
        if (cluster, name) not in self.podless:
            raise Impossible
        self.site.note(f"{name} has a ready pod again in {cluster}")
        self.site.clusters[cluster].set_ready(name, True)
        self.podless.remove((cluster, name))

    @event
    def empty_status(self, cluster, name):
        if (cluster, name) in self._contested:  # that would be the other controller's doing again
            raise Impossible
        if cluster not in self.judge.present(name) or not self._release(cluster, [name]):
            raise Impossible
        self.site.note(f"the status of {name} is emptied in {cluster}")
        self.site.clusters[cluster].empty_status(name)

    @event
    def lose_packets(self, cluster):
        """Under DSR its nodes then drop what they get, and still pass their probes."""
        if cluster not in self.judge.present("web") or not self._release(cluster, ["web"]):
            raise Impossible
        self.site.note(f"another controller keeps emptying the status of web in {cluster}")
        self.site.clusters[cluster].overwritten = {"web"}
        self._contested.add((cluster, "web"))
        self.site.clusters[cluster].empty_status("web")

    @event
    def keep_packets(self, cluster):
        if not self.site.clusters[cluster].overwritten:
            raise Impossible
        self.settle()
        self.site.note(f"the other controller in {cluster} is turned off, and three minutes pass")
        self.site.clusters[cluster].overwritten = set()
        self.site.clock.advance(180)

    @event
    def stop_controllers(self, clusters):
        if not (running := [each for each in clusters if each in self.site.leaders]):
            raise Impossible
        for cluster in running:
            self.site.note(f"the controller of {cluster} stops")
            self.site.stop(cluster)

    @event
    def start_controller(self, cluster=None):
        if not self.stopped():
            raise Impossible
        cluster = cluster if cluster in self.stopped() else self.rng.choice(self.stopped())
        self.site.note(f"the controller of {cluster} starts")
        self.site.start(self.site.clusters[cluster])

    def _release(self, cluster, names):
        """Refuses to take away the last cluster that knows a VIP: that would end it, and be no blink."""
        if not all(self._anchors[name] - {cluster} for name in names):
            return False
        for name in names:
            self._anchors[name] -= {cluster}
        return True

    # On the device

    def take_archive(self):
        everyone = frozenset(self.site.clusters)
        held = {name: Archived(everyone - self._anchors[name]) for name in SHARED}
        self._archives.append(Archive(self.site.device.snapshot(), held))
        for name, ledger in self.ledgers.items():
            ledger.archive(held[name])
        self.site.note(f"archive {len(self._archives) - 1} is taken")

    @event
    def wipe(self):
        self.site.note("the device is wiped")
        self.site.device.wipe()
        self._went_back({name: Archived() for name in SHARED})

    @event
    def restore(self, number=None):
        number = self.rng.randrange(len(self._archives)) if number is None else number
        self.site.note(f"the device goes back to archive {number}")
        self.site.device.restore(self._archives[number].snapshot)
        self._went_back(self._archives[number].held)

    def _went_back(self, held):
        del self._archives[self._lasting :]  # they may hold what is now lost
        for name, ledger in self.ledgers.items():
            ledger.restore(held[name])
            for cluster in (each for each, (kind, _) in self._unfinished.items() if kind == "admit"):
                ledger.doubt_admission(cluster)

    # Commands

    @event
    def evict(self, cluster):
        if self.judge.evicted or self._unfinished or not self._release(cluster, SHARED):
            raise Impossible
        self.judge.evicted.add(cluster)
        for ledger in self.ledgers.values():
            ledger.evict(cluster)
        self._unfinished[cluster] = "evict", self._run("evict", f"evict {cluster}")

    @event
    def admit(self):
        if not self.judge.evicted:
            raise Impossible
        if self._unfinished:
            self.settle()
        cluster = self.judge.evicted.pop()
        for name, ledger in self.ledgers.items():
            ledger.admit(cluster)
            if cluster in self.judge.present(name):
                ledger.install(cluster)
        self._unfinished[cluster] = "admit", self._run("admit", f"admit {cluster}")

    @event
    def shift(self, percents, name=None):
        line = " ".join(
            f"{cluster}={percents.get(cluster, 0)}" for cluster in {**self.site.clusters, **percents}
        )
        self._steer("shift", f"shift {line}", name, partial(model.Shift, percents), self._read_shift)

    @event
    def clear(self, name=None):
        self._steer("clear", "shift --clear", name, partial(model.Shift, {}), self._read_shift)

    @event
    def migrate(self, pair, name=None, steps=(100,), until=100, run_id=None, fails_at=None):
        line = f"{_migrate(pair)} --steps {','.join(map(str, steps))} --until {until}"
        line += f" --pause {self.rng.choice((0, 0, 4))}s --checks checks.yaml"
        line += f" --run-id {run_id}" if run_id else ""
        is_cut_short = pair in self._cut_short
        part = partial(model.Migration, pair, tuple(step for step in steps if step <= until), is_cut_short)
        self._steer("migrate", line, name, part, self._read_migration, fails_at)

    @event
    def roll_back(self, pair, name=None):
        self._cut_short.add(pair)
        line = f"{_migrate(pair)} --rollback"
        self._steer("roll_back", line, name, partial(model.Rollback, pair), self._read_rollback)

    @event
    def kill_command(self):
        if not self.running():
            raise Impossible
        self.rng.choice(self.running()).kill()

    def _run(self, kind, line, ended=lambda terminal: None, fails_at=None):
        line += " --force" * (kind == "evict" and "--force" not in line)
        terminal = Terminal(self.site, f"{kind}-{len(self._terminals)}", line, ended, fails_at)
        failing = "" if fails_at is None else f", whose check fails from {fails_at}%"
        self.site.note(f"{terminal.name}: akelb {line}{failing}")
        self._terminals.append(terminal)
        self.site.actors.append(terminal)
        return terminal

    def _steer(self, kind, line, only, make_part, read_result, fails_at=None):
        parts = {name: make_part() for name in SHARED if only in (None, name)}

        def ended(terminal):
            outcome = terminal.document.get("result") or f"exit {terminal.status}"
            self.site.counts[f"{kind}: {'dies' if terminal.status is None else outcome}"] += 1
            listed = {vip["name"]: vip for vip in terminal.document.get("vips", ())}
            for name, part in parts.items():
                part.result = read_result(terminal, listed.get(name))
                part.away = frozenset(cluster for cluster, vip in self._lately_away if vip == name)
                self.ledgers[name].end(part)
                if terminal.status == 0 and name in listed and self.since_rest == [kind]:
                    self._check_report(terminal, listed[name])

        for name, part in parts.items():
            self.ledgers[name].begin(part)
        self._run(kind, line + (f" --name {only}" if only else ""), ended, fails_at)

    def _check_report(self, terminal, vip):
        if vip.get("result") in ("changed", "unchanged") and terminal.document["split"]:
            self.judge.check_report(terminal, vip["name"], terminal.document["split"])
        for shares in vip.get("shares", {}).values():
            if shares:
                self.judge.check_report(terminal, vip["name"], shares)

    def _read_shift(self, terminal, vip):
        if vip:
            return {"changed": "done", "unchanged": "done", "skipped": "refused"}.get(
                vip["result"], "unknown"
            )
        return "done" if terminal.status == 0 else "unknown"

    def _read_rollback(self, terminal, vip):
        return "rolled-back" if terminal.status == 0 else _known(terminal, "refused")

    def _read_migration(self, terminal, vip):
        if terminal.document and not vip and self._may_resume_less(terminal):
            return "refused"
        if vip and "New" in (cause["reason"] for cause in vip["causes"]):
            return "refused"
        return _known(terminal, "arrived", "paused", "degraded", "refused")

    def _may_resume_less(self, terminal):
        """A command with no selection resumes a run that has one, and then lists just that run's VIPs."""
        move = terminal.line.partition(" --steps")[0]
        narrow = any(each.line.startswith(move) and "--name" in each.line for each in self._terminals)
        return narrow and "--name" not in terminal.line and terminal.document["vips"]


def _migrate(pair):
    return f"migrate --from {pair[0]} --to {pair[1]}"


def _known(terminal, *results):
    return next((each for each in results if each == terminal.document.get("result")), "unknown")
