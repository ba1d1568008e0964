import threading

import pytest

from akelb.cli.run import PulsingCluster
from akelb.controller.health import Pulse, Replica, Term, patience
from akelb.controller.running import Runner
from akelb.model import Ref
from akelb_drivers.kube.lease import Lease
from tests.support import eventually
from tests.world import Clock


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def stop():
    return threading.Event()


@pytest.fixture
def replica(world, clock, stop):
    return Replica(world.a.config.bigip, stop, Pulse(clock))


def test_a_stuck_loop_is_named_until_it_moves_again(world, replica, clock, stop):
    entered, freed = threading.Event(), threading.Event()

    def hang(_):
        entered.set()
        freed.wait(60)

    world.device.before_request.append(hang)
    thread = threading.Thread(target=Runner(world.a.controller, stop, replica.pulse).run)
    thread.start()
    try:
        assert entered.wait(30)
        assert replica.alive().good
        clock.advance(301)
        replica.pulse.beat()  # another thread's progress does not hide it
        eventually(lambda: replica.alive() == (False, "stuck for over 300s: device"))
        freed.set()
        eventually(lambda: replica.alive().good)
    finally:
        freed.set()
        stop.set()
        thread.join()


def test_a_long_turn_is_healthy_while_its_requests_end_and_so_is_a_long_rest(world, replica, clock):
    almost = patience(world.a.config.bigip) - 1
    cluster = PulsingCluster(world.a.server.kubeconfig, replica.pulse)
    with replica.pulse.turn():
        for _ in range(3):
            clock.advance(almost)
            assert replica.alive().good
            cluster.get(Ref("Service", "default", "absent"))  # a 404: a failure counts too
    cluster.close()
    clock.advance(10 * almost)
    assert replica.alive().good


def test_a_leader_is_ready_from_its_first_listing_until_it_stops(world, replica, stop):
    assert replica.ready() == (False, "starting")
    replica.term = Term(world.a.controller, world.a.driver)
    assert replica.ready() == (False, "waiting for Kubernetes to list each of Node, EndpointSlice, Service")
    world.a.controller.list_cluster()
    assert replica.ready() == (True, "leading")
    stop.set()
    assert replica.ready() == (False, "stopping")


def test_a_standby_that_cannot_take_the_lease_says_why(world, stop):
    lease = Lease(world.a.kube, "absent", "akelb", "one")
    thread = threading.Thread(target=lease.acquire, args=[stop])
    thread.start()
    try:
        eventually(lambda: "cannot be taken" in lease.obstacle and "absent" in lease.obstacle)
    finally:
        stop.set()
        thread.join()
