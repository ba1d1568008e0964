"""The device admits the clients that every cluster with a share allows, in either mode, through any loss."""

import pytest

from akelb.sources.source_ranges import ANNOTATION
from tests.adoption.scene import ok, refusal
from tests.copies.scene import start
from tests.routes.conftest import akelb
from tests.routes.scene import add_routes, exchange
from tests.services.probes import DUAL, add_ipv6
from tests.snat.scene import after_each_commit, record, virtuals

__all__ = ["akelb"]

A, B = "cluster-a", "cluster-b"
OFFICE, WIDER, OTHER, ANYONE = ["192.0.2.0/25"], ["192.0.2.0/24"], ["198.51.100.0/24"], ["0.0.0.0/0"]
HALF, IDLE = {A: 50, B: 50}, {"traffic-percent": "0"}
MIGRATE = f"migrate --from {A} --to {B} --steps 100 --pause 0 --yes"
both_modes = pytest.mark.parametrize("forwarding", ["dsr", "snat"])


def allow(site, ranges):
    site.edit("web", loadBalancerSourceRanges=ranges)
    site.world.run()


def annotate(site, key, text):
    site.server.patch("Service", "default", "web", {"metadata": {"annotations": {key: text}}})
    site.world.run()


def said(site):
    return site.condition()["message"]


def admitted(world):
    return sorted(e["source"] for e in virtuals(world) if not e["source"].startswith(("255.254.", "100::")))


def ever_admitted(world):
    seen = set()
    after_each_commit(world, lambda: seen.update(admitted(world)))
    return seen


def pair(world, old, new, annotations=None):
    world.a.deploy(annotations={"drain-timeout": "0"}, loadBalancerSourceRanges=old)
    world.run()
    world.b.deploy(annotations=annotations, loadBalancerSourceRanges=new)
    world.run()


@both_modes
@pytest.mark.parametrize("key", [ANNOTATION, "service.beta.kubernetes.io/Load-Balancer-Source-Ranges"])
def test_a_serving_service_gains_the_annotation(world, key):
    world.a.deploy()
    world.run()
    annotate(world.a, key, f" {OFFICE[0]}, {OTHER[0]}\n")
    assert (admitted(world), said(world.a)) == (OFFICE + OTHER, f"this cluster is in {world.a.vips()[0]}")
    world.assert_at_rest()
    annotate(world.a, key, None)
    assert admitted(world) == ANYONE


@pytest.mark.parametrize("forwarding", ["dsr"])
def test_a_new_vip_is_never_open_and_has_format_3_only_while_it_has_ranges(world):
    seen = ever_admitted(world)
    pair(world, OFFICE, OFFICE)
    assert (seen, record(world)["format"], world.shares()) == (set(OFFICE), "3", HALF)
    for site in world.sites:
        allow(site, None)
    assert (admitted(world), record(world)["format"]) == (ANYONE, "1")


@both_modes
@pytest.mark.parametrize("ranges", [OFFICE, OTHER], ids=["narrower", "nobody in common"])
def test_a_cluster_at_0_narrows_nothing_and_is_unfit(world, akelb, ranges):
    pair(world, WIDER, WIDER, IDLE)
    allow(world.b, ranges)
    assert (admitted(world), world.shares()) == (WIDER, {A: 100})
    assert f"cluster-b allows only {ranges[0]}, where the VIP admits {WIDER[0]}" in said(world.b)
    assert "no VIP can move" in refusal(akelb(MIGRATE))
    world.assert_at_rest()


def test_a_shift_says_how_the_clients_change_and_changes_them_with_the_shares(world, akelb):
    pair(world, WIDER, OFFICE, IDLE)
    assert f"it will admit {OFFICE[0]}, where it now admits {WIDER[0]}" in ok(
        akelb(f"shift {A}=50 {B}=50 --yes")
    )
    assert admitted(world) == OFFICE
    ok(akelb(f"shift {A}=100 --yes"))
    assert admitted(world) == WIDER
    allow(world.b, OTHER)
    assert "nobody in common" in akelb(f"shift {A}=50 {B}=50 --yes").output
    assert (admitted(world), world.shares()) == (WIDER, {A: 100})


def test_a_migration_says_that_it_opens_the_vip_and_its_rollback_closes_it_again(world, akelb):
    pair(world, OFFICE, None, IDLE)
    assert f"it will admit everybody, where it now admits {OFFICE[0]}" in ok(akelb(MIGRATE))
    assert admitted(world) == ANYONE
    ok(akelb(f"migrate --from {A} --to {B} --rollback --yes"))
    assert (admitted(world), world.shares()) == (OFFICE, {A: 100})


@both_modes
def test_a_newcomer_with_wider_ranges_serves_and_opens_nothing(world):
    seen = ever_admitted(world)
    pair(world, OFFICE, None)
    assert (seen, world.shares()) == (set(OFFICE), HALF)
    assert f"the VIP admits only {OFFICE[0]}, by the source ranges of cluster-a" in said(world.b)


@both_modes
@pytest.mark.parametrize("old", [WIDER, None])
def test_a_newcomer_that_would_turn_clients_away_waits_through_its_peers_reinstall(world, old):
    pair(world, old, OFFICE)
    assert (admitted(world), world.shares()) == (old or ANYONE, {A: 100})
    world.a.delete()
    world.run(35)
    world.a.deploy(loadBalancerSourceRanges=old)
    world.run()
    assert (admitted(world), world.shares()) == (old or ANYONE, {A: 100})
    allow(world.b, old)
    assert world.shares() == HALF


@both_modes
@pytest.mark.parametrize("new", [OFFICE, OTHER], ids=["narrower", "other"])
def test_a_cluster_that_comes_back_with_new_ranges_keeps_its_share_and_opens_nothing(world, new):
    pair(world, WIDER, None)
    seen = ever_admitted(world)
    world.a.delete()
    world.run(35)
    world.a.deploy(loadBalancerSourceRanges=new)
    world.run()
    assert (seen, admitted(world), world.shares()) == ({*WIDER, *new}, new, HALF)


def test_a_cluster_that_comes_back_and_waits_for_its_routes_keeps_the_vip_closed(world, monkeypatch):
    monkeypatch.setattr(world, "follows_routes", True)
    pair(world, OFFICE, None)
    add_routes(world.b, "a")
    exchange(world)
    seen = ever_admitted(world)
    world.a.delete()
    world.run(35)
    world.a.deploy(loadBalancerSourceRanges=OFFICE)
    exchange(world)
    assert (seen, world.shares()) == (set(OFFICE), {B: 100})
    add_routes(world.a, "a")
    exchange(world)
    assert (seen, world.shares()) == (set(OFFICE), HALF)


@both_modes
def test_ranges_with_nobody_in_common_keep_the_last_good_ones_until_the_peer_follows(world):
    pair(world, OFFICE, OFFICE)
    allow(world.b, OTHER)
    assert (admitted(world), world.shares()) == (OFFICE, {A: 100})
    world.assert_at_rest()
    allow(world.a, OTHER)
    assert (admitted(world), world.shares()) == (OTHER, HALF)


def test_a_refused_edit_keeps_the_last_good_ranges(world):
    pair(world, OFFICE, None, IDLE)
    world.a.annotate("web", {"priority": "high"})
    allow(world.a, None)
    assert (world.a.reason(), admitted(world)) == ("InvalidAnnotation", OFFICE)
    world.a.annotate("web", {"priority": None})
    allow(world.a, WIDER)
    annotate(world.a, ANNOTATION, OFFICE[0])
    assert (world.a.reason(), admitted(world)) == ("InvalidAnnotation", WIDER)
    assert f"{world.a.vips()[0]} is still open to {WIDER[0]}" in said(world.a)


@both_modes
@pytest.mark.parametrize("command", ["evict cluster-a", "shift cluster-b=100 -n default --name web"])
def test_ranges_hold_while_their_cluster_is_away_until_a_command_ends_that(world, akelb, command):
    pair(world, OFFICE, None, IDLE)
    seen = ever_admitted(world)
    world.a.delete()
    world.run(2 * 3600)
    world.resync()
    assert (seen, world.shares()) == (set(OFFICE), {B: 100})
    assert "`akelb shift cluster-b=100 -n default --name web` ends that" in said(world.b)
    ok(akelb(f"{command} --yes"))
    assert admitted(world) == ANYONE


@both_modes
@pytest.mark.parametrize("loss", ["wipe", "virtuals", "record"])
def test_a_rebuild_by_the_open_cluster_alone_admits_no_more(world, loss):
    pair(world, OFFICE + OTHER, None)
    world.run(10)
    seen = ever_admitted(world)
    if loss == "wipe":
        world.device.wipe()
    kind = "ltm/virtual" if loss == "virtuals" else "ltm/data-group/internal"
    for item in world.device.items(kind):
        if item["name"].startswith("akelb_svc"):
            world.device.delete(f"{kind}/~akelb~{item['name']}")
    start(world, "b")
    assert admitted(world) == OFFICE + OTHER
    start(world, "ba")
    assert (seen, world.shares()) == (set(OFFICE + OTHER), HALF)


def test_an_archive_from_before_the_ranges_is_closed_again_by_the_peer_alone(world):
    pair(world, None, None)
    archive = world.device.snapshot()
    allow(world.a, OFFICE)
    world.run(10)
    world.device.restore(archive)
    start(world, "b")
    assert admitted(world) == OFFICE


def test_a_family_with_no_range_admits_nobody_and_says_so(world):
    add_ipv6(world.a)
    world.a.deploy(loadBalancerSourceRanges=OFFICE, **DUAL)
    world.run()
    _, v6 = world.a.vips()
    assert (admitted(world), f"{v6} admits nobody" in said(world.a)) == (OFFICE, True)
    allow(world.a, [*OFFICE, "::/0"])
    assert (admitted(world), "nobody" in said(world.a)) == ([*OFFICE, "::/0"], False)


def test_a_cluster_has_no_say_in_a_family_that_it_lacks(world):
    add_ipv6(world.a)
    world.a.deploy(loadBalancerSourceRanges=[*OFFICE, "2001:db8:f::/48"], **DUAL)
    world.run()
    world.b.deploy(loadBalancerSourceRanges=["192.0.2.64/26", " 192.0.2.0/26"])
    world.run()
    assert admitted(world) == [*OFFICE, "2001:db8:f::/48"]
    assert said(world.b) == f"this cluster is in {world.b.vips()[0]}"


@both_modes
def test_a_range_of_a_family_that_its_cluster_lacks_narrows_nothing(world):
    add_ipv6(world.a)
    world.a.deploy(**DUAL)
    world.run()
    world.b.deploy(loadBalancerSourceRanges=[*ANYONE, "2001:db8:f::/48"])
    world.run()
    assert admitted(world) == [*ANYONE, "::/0"]


@both_modes
def test_a_family_that_is_given_up_does_not_open_while_it_drains(world):
    add_ipv6(world.a)
    ranges = [*OFFICE, "2001:db8:f::/48"]
    world.a.deploy(loadBalancerSourceRanges=ranges, **DUAL)
    world.run()
    seen = ever_admitted(world)
    world.a.edit("web", ipFamilyPolicy="SingleStack", ipFamilies=["IPv4"])
    world.run(35)
    assert (seen - set(ranges), admitted(world)) == (set(), OFFICE)


@both_modes
@pytest.mark.parametrize("last_good", [OFFICE, None])
def test_the_only_cluster_rebuilds_a_vip_though_its_ranges_miss_those_of_a_peer_that_is_away(
    world, last_good
):
    pair(world, OFFICE, last_good)
    world.a.delete()
    world.run(10)
    allow(world.b, OTHER)
    world.run(10)
    assert (admitted(world), world.shares()) == (OFFICE, {B: 100})
    world.device.wipe()
    start(world, "b")
    assert (admitted(world), world.shares()) == (OFFICE, {B: 100})


@both_modes
def test_a_newcomer_gets_none_of_the_clients_that_only_a_peer_which_is_away_allows(world):
    pair(world, OFFICE, None, IDLE)
    world.b.annotate("web", {"reclaim": "retain"})
    world.a.annotate("web", {"reclaim": "retain"})
    world.run()
    for site in world.sites:
        site.delete()
    world.run(60)
    world.b.deploy(loadBalancerSourceRanges=OTHER)
    world.run(10)
    assert (world.members(B), "give every cluster the same ranges" in said(world.b)) == ([], True)
