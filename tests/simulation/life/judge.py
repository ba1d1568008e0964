"""Compares the device with what people said, and with what the commands reported."""

from akelb.sources.objects import is_deleting, published
from tests.simulation.cluster import SHARED
from tests.simulation.life import device
from tests.simulation.life.ledger import Ledger, Unjudged
from tests.simulation.life.model import Said
from tests.simulation.promises import State, require


class Judge:
    def __init__(self, site):
        self._site, layout = site, site.layout
        known = frozenset(layout.clusters) - set(layout.later)
        said = Said(known, known & set(layout.standby))
        self.ledgers = {name: Ledger(said, set(layout.standby)) for name in SHARED}
        self.evicted = set()
        self._fronts = {name: device.front(site.device, name) for name in SHARED}

    def present(self, name):
        services = {each.name: each.services.get(name) for each in self._site.clusters.values()}
        return {
            cluster for cluster, each in services.items() if each and not is_deleting(each)
        } - self.evicted

    def serving(self, name):
        return {cluster for cluster in self.present(name) if self._site.clusters[cluster].is_ready(name)}

    def deaf(self, name):
        return {each.name for each in self._site.clusters.values() if name in each.overwritten}

    def knowing(self, name):
        """Returns the clusters that could make the VIP again."""
        return self.present(name) - self.deaf(name)

    def _allows(self, said, name, shares):
        """Where no other can serve, it does not matter which cluster drops the packets."""
        serving = self.serving(name)
        return said.allows(shares, serving - self.deaf(name)) or bool(serving and serving <= self.deaf(name))

    def excuse_a_newcomer_that_came_first(self):
        """A controller that starts on a wiped device, with a new Service, cannot know of the lost VIP."""
        for name in SHARED:
            reports = (self._site.clusters[cluster].report(name) for cluster in self.present(name))
            if any(each and each.reason == "AddressConflict" for each in reports):
                raise Unjudged("histories in which a newcomer was first on a wiped device")

    def excuse_a_stand_in(self):
        """The same, where one on standby has happened on the old address. It takes over after an eviction."""
        records = State(self._site.device.snapshot(), {}).records.values()
        if any(each.intent.stand_in for each in records):
            raise Unjudged("histories in which a newcomer was first on a wiped device")

    def check_at_rest(self):
        for name, ledger in self.ledgers.items():
            self._check_vip(name, ledger)

    def _check_vip(self, name, ledger):
        self._check_front(name)
        states = ledger.settle(self.present(name))
        require(states, "15", f"what the commands reported of {name} cannot all be true")
        shares, serving = device.shares(self._site.device, name), self.serving(name)
        borne_out = {said for said in states if self._allows(said, name, shares)}
        said = " or ".join(sorted(set(map(str, states))))
        self._site.note(f"at rest, {name} has {shares}; people said {said}")
        require(
            borne_out,
            "14",
            f"{name} has {shares}, but people said {said}, and {sorted(serving)} can serve",
        )
        self._site.counts["checks with one right answer"] += all(
            self._allows(s, name, shares) for s in states
        )
        self._site.counts["checks"] += 1
        ledger.narrow(borne_out)

    def check_report(self, terminal, name, percents):
        """For a command that has exited with 0, and that nothing has disturbed."""
        shares = device.shares(self._site.device, name)
        said = Said(frozenset(percents)).divided(percents)
        self._site.counts["reports checked at once"] += 1
        require(
            self._allows(said, name, shares),
            "15",
            f"{terminal.name} reported {said}, but {name} has {shares}",
        )

    def _check_front(self, name):
        before, now = self._fronts[name], device.front(self._site.device, name)
        require(now == before, "14", f"{name} admits {sorted(now)}, and not {sorted(before)}")
        addresses = tuple({destination.partition(":")[0] for destination, _ in before})
        for cluster in sorted(self.present(name) - self.deaf(name)):
            shown = published(self._site.clusters[cluster].services[name])
            require(shown == addresses, "14", f"{cluster}'s {name} publishes {shown}, and not {addresses}")
