"""A shared VIP from the first cluster in to the last one out."""

A, B = ["10.0.1.1", "10.0.1.2"], ["10.0.2.1", "10.0.2.2"]


def test_a_vip_outlives_its_creator_and_goes_with_the_last_cluster(world):
    a, b = world.a, world.b
    a.deploy()
    world.run()
    (vip,) = a.vips()
    assert (a.reason(), a.has_finalizer(), world.serving()) == ("Serving", True, A)

    b.deploy()
    world.run(0)
    assert (b.vips(), b.reason(), world.serving()) == ([vip], "Joining", A)
    world.run()
    assert (b.reason(), world.serving()) == ("Serving", A + B)

    a.delete()
    world.run(29)
    assert (a.vips(), a.reason(), world.serving(), len(world.members())) == ([vip], "Draining", B, 4)
    world.run(2)
    assert (a.service(), b.vips(), len(world.members())) == (None, [vip], 2)

    b.delete()
    world.run(31)
    assert (b.service(), world.leftovers()) == (None, [])


def test_a_joining_cluster_writes_to_nothing_but_its_entry_and_its_members(world):
    world.run()  # so that cluster-b has read the device before cluster-a makes its profile
    world.a.deploy()
    world.run()
    world.writes()
    world.b.deploy()
    world.run()
    written = [request.path for request in world.writes()]
    assert sum(path.endswith("/members") for path in written) == 2
    assert not [path for path in written if "/ltm/virtual" in path or "/profile/" in path]
