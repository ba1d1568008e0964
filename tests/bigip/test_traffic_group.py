"""A VIP follows `bigip.traffic_group`."""


def test_a_vip_returns_to_the_partitions_traffic_group(world):
    world.device.post("cm/traffic-group", {"name": "other", "partition": "Common"})
    world.a.deploy()
    for configured, found in (("other", "/Common/other"), ("", "/Common/traffic-group-1")):
        world.a.restart(bigip={"traffic_group": configured})
        world.run()
        assert [item["trafficGroup"] for item in world.device.items("ltm/virtual-address")] == [found]
