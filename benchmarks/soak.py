"""The controller's memory over many changes."""

from __future__ import annotations

import time

from benchmarks.device import Census
from benchmarks.rig import Figures, Rig, say

SERVICES, NODES = 100, 50
REPLACED, EDITED = 10, 79  # in each round, which with one node makes 100 changes


def run(rig: Rig, changes: int) -> dict[str, Figures]:
    """No name comes twice, so whatever is kept by name and never dropped shows as growth."""
    site = rig.sites[0]
    site.add_nodes(NODES)
    site.start()
    rig.await_start(site)
    rig.measure(
        lambda: site.deploy(*(f"web-{n}" for n in range(SERVICES))), Census(SERVICES, SERVICES * NODES)
    )
    memory = {"0": site.memory()}
    for turn in range(changes // 100):
        started, first = time.time(), turn * REPLACED
        site.remove_node() if turn % 2 else site.add_nodes(1)
        for n in range(first, first + REPLACED):
            site.delete(f"web-{n}")
            site.deploy(f"web-{n + SERVICES}")
        for n in range(first + REPLACED, first + REPLACED + EDITED):
            site.edit(f"web-{n}", 400 + turn)
        rig.settle(started, Census(SERVICES, SERVICES * site.nodes), quiet=0.3)
        memory[str(100 * (turn + 1))] = site.memory()
    say("memory", {at: mib for at, mib in memory.items() if int(at) % 1000 == 0})
    return {"memory": memory}
