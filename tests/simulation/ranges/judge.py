"""Compares whom the virtual servers admit, after each commit and at rest, with what people wrote."""

from tests.simulation.cluster import SHARED
from tests.simulation.life import device
from tests.simulation.life.judge import Judge
from tests.simulation.life.ledger import Unjudged
from tests.simulation.life.site import Unwatched
from tests.simulation.promises import require
from tests.simulation.ranges.model import Clients
from tests.simulation.ranges.written import EVERYBODY, Written, spell, within

AT_FIRST = {"web": Written(), "api": Written(("10.1.0.0/16",))}


class RangesJudge(Judge, Unwatched):
    def __init__(self, site):
        super().__init__(site)
        site.promises, later = self, set(site.layout.later)
        self.clients = {
            name: Clients({each: None if each in later else AT_FIRST[name] for each in site.clusters})
            for name in SHARED
        }
        self._openings = {name: [] for name in SHARED}  # judged at rest, once the commands have reported
        self.look()

    def look(self):
        self._sources = {name: device.sources(self._site.device, name) for name in SHARED}

    def knowing(self, name):
        return {each for each in self.present(name) if not self.clients[name].voices[each].written.mistake}

    def check_report(self, terminal, name, percents):
        """Shares are for ordinary life to judge."""

    def changed(self, author):
        before = self._sources
        self.look()
        for name in (each for each in SHARED if before[each] != self._sources[each]):
            self._check_commit(author.name, name, before[name], self._sources[name])

    def _check_commit(self, author, name, old, new):
        clients, before, after = self.clients[name], within(old.values()), within(new.values())
        self._site.note(f"{name} now has the sources {' '.join(map(str, new.values()))}")
        self._site.counts.update(["commits that open"] * bool(after - before))
        self._site.counts.update(["commits that close"] * bool(before - after))
        if after - before:
            possible = {cluster: voice.possible for cluster, voice in clients.voices.items()}
            self._openings[name].append((author, after - before, possible))
        is_leaving = author in clients.voices and not clients.voices[author].written
        if is_leaving and not new and all(v.may_be_out or not v.written for v in clients.voices.values()):
            return  # the last one has left, of those that are back on a wiped device
        allowed = clients.allowed_by_all()
        shut_out = allowed & before - after
        require(not shut_out, "14", f"{author} closed {name} to {spell(shut_out)}, whom everybody allows")
        cut = allowed & within(source for virtual, source in old.items() if virtual not in new)
        require(not cut, "14", f"{author} deleted the virtual server of {spell(cut)} in {name}")

    def check_at_rest(self):
        for name, ledger in self.ledgers.items():
            if not (states := ledger.settle(self.present(name))):
                raise Unjudged("histories whose shares the model cannot follow")
            self._check_openings(name, ledger.passed_through())
            self._check_admitted(name, states)
            ledger.narrow(states)

    def _check_openings(self, name, states):
        clients, openings = self.clients[name], self._openings[name]
        self._openings[name] = []
        for author, opened, possible in openings:
            excluded = opened - clients.at_most(states, possible)
            require(not excluded, "16", f"{author} opened {name} to {spell(excluded)}")
        clients.note_lapses(states)

    def _check_admitted(self, name, states):
        clients, admitted = self.clients[name], within(self._sources[name].values())
        counting = clients.come_to_rest(states, self.evicted)
        most = clients.at_most(states, {cluster: voice.held for cluster, voice in clients.voices.items()})
        least = clients.allowed_by_all(counting)
        self._site.note(
            f"at rest, {name} admits {spell(admitted)}; people said {' or '.join(map(str, states))}"
        )
        excluded = (admitted & self._past_the_hosts(name, states)) - most
        require(not excluded, "16", f"at rest, {name} admits {spell(excluded)}")
        require(least <= admitted, "14", f"at rest, {name} shuts out {spell(least - admitted)}")
        self._check_serving(name, states, admitted)
        reach = EVERYBODY if any(v.has_ipv6_throughout for v in clients.voices.values()) else admitted | least
        self._site.counts["checks"] += 1
        self._site.counts["checks with one right answer"] += {
            each for each in most if each.version == 4 or each in reach
        } == least
        self._site.counts["checks with nobody in common"] += clients.is_contested

    def _past_the_hosts(self, name, states):
        """While a cluster is away, DSR may leave to kube-proxy what that keeps out in all the others."""
        voices = self.clients[name].voices
        if name != "web" or all(voices[each].is_in for said in states for each in said.known):
            return EVERYBODY
        inside = self.present(name) & device.clusters_in(self._site.device, name)
        return frozenset().union(*(voices[each].written.let_in for each in inside))

    def _check_serving(self, name, states, admitted):
        """While everybody is there, a cluster that gets traffic has a share, whatever the model knows."""
        clients = self.clients[name]
        voices = clients.voices
        if not all(each in self.serving(name) and voice.is_in for each, voice in voices.items()):
            return
        for cluster in device.shares(self._site.device, name):
            voice = voices[cluster]
            excluded = admitted - frozenset().union(*voice.accepted)
            if not clients.is_contested:
                require(not excluded, "16", f"{cluster} gets {name}'s traffic from {spell(excluded)}")
                voice.may_wait &= (
                    any(said.split for said in states) or len(voices) > 2 or voice.zero != {False}
                )
