"""The device is wiped, or goes back to an archive, and the clusters' copies bring back what it has lost."""

import pytest

from tests.adoption import hand_made
from tests.adoption.scene import ADOPT, MIGRATE, UNDO, ok, refusal
from tests.copies.scene import A, B, admit, evict, evicted, prune, reserve, reserved, share, start, stored
from tests.snat.scene import matching

both_orders = pytest.mark.parametrize("order", ["ab", "ba"])
ONE_ADDRESS = {"default": ["203.0.113.1/32"]}


@both_orders
def test_a_shift_outlasts_a_wipe_while_the_controllers_are_down(world, akelb, order):
    share(world)
    ok(akelb(f"shift {A}=0 {B}=100 --name web --yes"))
    world.run(10)
    world.device.wipe()
    start(world, order)
    assert world.shares() == {B: 100}
    world.assert_at_rest()


@both_orders
def test_a_finished_move_outlasts_an_archive_from_before_it(world, akelb, order):
    share(world)
    archive = world.device.snapshot()
    ok(akelb(f"migrate --from {A} --to {B} --steps 50,100 --pause 0s --yes"))
    world.run(10)
    world.device.restore(archive)
    assert world.shares() == {A: 100}
    start(world, order)
    assert world.shares() == {B: 100}


def test_a_reservation_comes_back_before_a_new_service_can_take_its_address(world):
    world.a.restart(address_pools=ONE_ADDRESS)
    vips = reserve(world)
    world.device.wipe()
    world.a.deploy("new", shared=False)
    start(world, "ab")
    assert (reserved(world), world.a.reason("new")) == ({"db": vips}, "PoolExhausted")
    world.a.deploy("db", shared=False)
    world.run()
    assert world.a.vips("db") == vips
    world.assert_at_rest()


def test_a_running_peer_puts_a_reservation_back_after_each_restore(world):
    world.run(0)
    archive = world.device.snapshot()
    vips = reserve(world)
    for _ in range(2):
        world.device.restore(archive)
        world.run(5, [world.b])
        assert reserved(world) == {"db": vips}


def test_a_prune_while_the_controllers_are_down_stands(world):
    reserve(world)
    prune(world)
    start(world, "ab")
    assert (reserved(world), stored(world.a)["reserved"]) == ({}, [])


def test_a_prune_outlasts_an_archive_that_has_the_reservation(world):
    reserve(world)
    archive = world.device.snapshot()
    prune(world)
    world.run(10)
    world.device.restore(archive)
    start(world, "ab")
    assert reserved(world) == {}


@both_orders
def test_a_stale_copy_does_not_undo_a_prune(world, order):
    reserve(world)
    prune(world)
    world.run(10, [world.a])
    world.device.wipe()
    start(world, order)
    assert reserved(world) == {}
    world.assert_at_rest()


def test_a_stale_reservation_gives_way_to_the_service_that_has_its_address(world):
    world.a.restart(address_pools=ONE_ADDRESS)
    vips = reserve(world)
    prune(world)
    world.a.deploy("new", shared=False)
    world.run(10, [world.a])
    world.a.server.delete("ConfigMap", "default", "akelb-copy")  # so nobody knows of the prune
    world.device.wipe()
    start(world, "ba")
    assert (reserved(world), world.a.vips("new"), world.a.reason("new")) == ({}, vips, "Serving")


@pytest.mark.parametrize("order", ["ab", "ba", "a", "b"])
@pytest.mark.parametrize("loss", ["wipe", "archive"])
def test_an_evicted_cluster_stays_out(world, loss, order):
    share(world)
    world.b.deploy("own", {"drain-timeout": "1s"}, shared=False)
    world.run()
    archive, vips = world.device.snapshot(), world.b.vips("own")
    evict(world)
    world.run(10)
    world.device.restore(archive) if loss == "archive" else world.device.wipe()
    start(world, order)
    assert (evicted(world), world.b.reason()) == ([B], "Evicted")
    if "a" in order:
        assert (world.members(B), world.shares(), reserved(world)) == ([], {A: 100}, {"own": vips})


def test_a_cluster_without_a_copy_that_has_rejoined_is_evicted_again(world):
    share(world)
    evict(world)
    world.run(10)
    world.b.server.delete("ConfigMap", "default", "akelb-copy")
    world.device.wipe()
    start(world, "ba")
    assert (evicted(world), world.members(B)) == ([B], [])
    admit(world)
    world.run(40)
    assert (evicted(world), len(world.members(B))) == ([], 2)


def test_controllers_leave_an_operators_eviction_to_the_operator(world):
    share(world)
    world.a.driver.registry.evict(B)
    start(world, "a")
    assert len(world.serving(B)) == 2


def test_an_admission_while_the_controllers_are_down_stands(world):
    share(world)
    evict(world)
    world.run(10)
    admit(world)
    start(world, "ab")
    assert (evicted(world), len(world.members(B))) == ([], 2)


@both_orders
@pytest.mark.parametrize("loss", ["wipe", "archive"])
def test_an_admission_outlasts_a_loss_and_a_peers_stale_copy(world, loss, order):
    share(world)
    evict(world)
    world.run(10)
    archive = world.device.snapshot()
    admit(world)
    world.run(10, [world.b])
    world.device.restore(archive) if loss == "archive" else world.device.wipe()
    start(world, order)
    assert (evicted(world), len(world.members(B))) == ([], 2)
    world.assert_at_rest()


def test_a_new_eviction_is_not_taken_for_the_one_that_was_lifted(world):
    share(world)
    archive = world.device.snapshot()
    for command in (evict, admit):
        command(world)
        world.run(10)
    world.device.restore(archive)
    evict(world)
    start(world, "ba")
    assert evicted(world) == [B]


def test_an_eviction_is_not_put_on_another_cluster_that_has_the_name(world):
    share(world)
    evict(world)
    world.run(10)
    world.device.wipe()
    world.driver(world.b.config).registry.register(B, "another-uid")
    start(world, "a")
    assert evicted(world) == []


@pytest.mark.parametrize("make", [hand_made.dsr, hand_made.snat])
def test_a_rebuilt_vip_has_what_it_inherited(world, akelb, make):
    make(world.device, ports=[80], source="198.51.100.0/24", persist=[{"name": "/Common/source_addr"}])
    ok(akelb(ADOPT))
    world.a.deploy(annotations={"drain-timeout": "0"})
    world.run()
    ok(akelb(MIGRATE))
    ok(akelb("evict legacy --yes"))
    world.run(10)
    before = matching(world)
    world.device.wipe()
    start(world, "ab")
    assert (world.a.vips(), world.a.reason()) == ([hand_made.VIP], "Serving")
    assert (matching(world)["source"], matching(world)["persist"]) == ("198.51.100.0/24", before["persist"])
    assert matching(world, "192.0.2.1") is None
    assert "no old virtual server" in refusal(akelb(UNDO))
    world.assert_at_rest()


def test_a_move_outlasts_an_archive_while_the_source_has_no_controller(world, akelb):
    share(world)
    archive = world.device.snapshot()
    ok(akelb(f"shift {A}=0 {B}=100 --yes"))
    world.run(10)
    world.device.restore(archive)
    world.run(5, [world.b])
    assert world.shares() == {B: 100}


@pytest.mark.parametrize("is_evicted", [False, True])
def test_a_move_off_adopted_members_outlasts_an_archive_and_so_does_their_eviction(world, akelb, is_evicted):
    hand_made.dsr(world.device, ports=[80])
    ok(akelb(ADOPT))
    world.a.deploy(annotations={"drain-timeout": "0"})
    world.run()
    archive = world.device.snapshot()
    ok(akelb(MIGRATE))
    if is_evicted:
        ok(akelb("evict legacy --yes"))
    world.run(10)
    world.device.restore(archive)
    world.run(5)
    assert world.shares("akelb_") == {A: 100}
    start(world, "ab")
    assert bool(world.members("legacy")) != is_evicted
    world.assert_at_rest()


def evict_after_a_shift(world, akelb, percent):
    """Evicts cluster-b, and returns an archive in which it still has that percent."""
    share(world)
    ok(akelb(f"shift {A}={100 - percent} {B}={percent} --yes"))
    world.run(10)
    archive = world.device.snapshot()
    evict(world)
    return archive


def test_an_evicted_cluster_that_an_archive_brings_back_gets_no_traffic_meanwhile(world, akelb):
    archive = evict_after_a_shift(world, akelb, 10)
    world.run(10)
    world.device.restore(archive)
    world.run(5)
    assert (len(world.members(B)), world.shares()) == (2, {A: 100})


def test_a_shared_service_that_is_deleted_on_a_wiped_device_keeps_the_address_for_its_peers(world):
    share(world)
    vips = world.a.vips()
    world.device.wipe()
    world.a.delete()
    world.a.restart()
    world.run(10, [world.a])
    assert (world.a.service(), reserved(world)) == (None, {"web": vips})


def test_an_archive_from_the_middle_of_an_eviction_does_not_leave_it_unfinished(world):
    share(world)
    world.a.driver.registry.evict(B)
    world.run(10)
    archive = world.device.snapshot()
    evict(world)
    world.run(10)
    world.device.restore(archive)
    start(world, "ab")
    assert (evicted(world), world.members(B)) == ([B], [])
    world.assert_at_rest()


def test_an_eviction_outranks_what_the_evicted_cluster_does_in_an_archive_from_before_it(world, akelb):
    archive = evict_after_a_shift(world, akelb, 90)
    world.b.delete()
    world.run(10)
    admit(world)
    world.run(10)
    world.device.restore(archive)
    start(world, "ba")
    world.b.deploy()
    world.run(10)
    assert world.shares() == {A: 100}


def test_a_controller_that_restarts_just_after_a_wipe_still_waits_for_its_peers(world):
    for site in world.sites:
        site.restart(address_pools={"default": ["203.0.113.0/31"]})
        site.deploy("own", shared=False)
        world.run()
    vips = world.b.vips("own")
    world.device.wipe()
    world.run(2, [world.a])
    world.a.deploy("new", shared=False)
    world.a.restart()
    world.run(10, [world.a])
    world.run(40)
    assert (world.b.vips("own"), world.b.reason("own"), world.a.vips("new")) == (vips, "Serving", [])


def test_a_cluster_that_a_late_peer_admits_again_waits_for_that_peers_addresses(world):
    share(world)
    vips = world.a.vips()
    evict(world)
    world.run(10)
    admit(world)
    world.run(10, [world.a])
    world.device.wipe()
    start(world, "b")
    assert world.b.reason() == "Evicted"
    world.a.driver.registry.lift(world.a.driver.registry.marks(frozenset([B]))[B])  # as cluster-a does first
    world.run(5, [world.b])
    assert world.b.reason() == "AllocationHeld"
    world.run(40)
    assert (world.a.vips(), world.b.vips(), world.a.reason()) == (vips, vips, "Serving")
