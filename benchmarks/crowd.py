"""Twelve clusters join the same VIPs at once."""

from __future__ import annotations

import time
from collections.abc import Sequence

from benchmarks.device import Census
from benchmarks.rig import Figures, Rig, say
from benchmarks.site import Site

CLUSTERS, VIPS = 12, 20


def run(rig: Rig, nodes: int) -> dict[str, Figures]:
    """The first cluster makes the VIPs. The second joins them alone and leaves, then all the rest join."""
    founder, *joiners = rig.sites
    names = [f"web-{n}" for n in range(VIPS)]
    for site in rig.sites:
        site.add_nodes(nodes)
        for name in names:
            site.set_endpoints(name)

    def start(sites: Sequence[Site]) -> None:
        for site in sites:
            site.start()
            rig.await_start(site)

    def join(sites: Sequence[Site]) -> Figures:
        started = time.time()
        for name in names:
            for site in sites:
                site.deploy(name)
        calls = rig.settle(started, Census(VIPS, VIPS * nodes * (1 + len(sites))))
        return rig.figures([call for call in calls if call.user != founder.name], started)

    start([founder])
    rig.measure(lambda: [founder.deploy(name) for name in names], Census(VIPS, VIPS * nodes))
    start(joiners[:1])
    alone = say("alone", join(joiners[:1]))
    rig.measure(lambda: [joiners[0].delete(name) for name in names], Census(VIPS, VIPS * nodes))
    start(joiners[1:])
    return {"alone": alone, "together": say("together", join(joiners))}
