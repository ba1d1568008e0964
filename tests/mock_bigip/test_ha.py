from akelb_mocks.bigip import HaPair

from .client import Client, assert_refused

SYNC = ("POST", "cm", {"command": "run", "utilCmdArgs": "config-sync to-group failover"})


def clients(pair):
    session = pair.session()
    session.auth = "admin", pair.active.password
    return [Client(session, f"https://{unit.hostname}") for unit in pair.units]


def status(api, name):
    (entry,) = api.get(f"cm/{name}-status")["entries"].values()
    return entry["nestedStats"]["entries"]["status"]["description"]


def test_a_lone_device_has_no_group_to_sync(api):
    assert status(api, "sync") == "Standalone"
    assert_refused(api.send(*SYNC), 400, "Device group (failover) not found")


def test_a_failover_before_a_sync_loses_the_change():
    pair = HaPair()
    first, second = clients(pair)
    first.create("ltm/pool", "web")
    pair.failover()
    assert (status(first, "failover"), status(second, "failover")) == ("STANDBY", "ACTIVE")
    assert (status(second, "sync"), pair.active.items("ltm/pool")) == ("Changes Pending", [])


def test_a_sync_overwrites_the_peer_but_for_its_own_network():
    first, second = clients(HaPair())
    first.create("ltm/pool", "a")
    second.create("ltm/pool", "b")
    second.create("net/vlan", "inside")
    first.ok(*SYNC)
    assert (second.names("ltm/pool"), second.names("net/vlan")) == (["a"], ["inside"])
    assert status(first, "sync") == "In Sync"


def test_automatic_sync_follows_every_write_while_the_units_are_connected():
    pair = HaPair(auto_sync=True)
    first, second = clients(pair)
    first.create("ltm/pool", "a", members=["192.0.2.1:80"])
    assert pair.standby.items("ltm/pool") == pair.active.items("ltm/pool")
    pair.connected = False
    first.ok("DELETE", "ltm/pool/~akelb~a")
    assert (status(first, "sync"), second.names("ltm/pool")) == ("Disconnected", ["a"])
    pair.connected = True
    first.create("ltm/pool", "b")
    assert (status(first, "sync"), second.names("ltm/pool")) == ("In Sync", ["b"])


def test_recreating_a_monitor_in_one_transaction_breaks_sync_until_a_full_load():
    first, _ = clients(HaPair(auto_sync=True))
    create = ("POST", "ltm/monitor/tcp", first.body("probe"))
    first.ok(*create)
    assert first.transact(("DELETE", "ltm/monitor/tcp/~akelb~probe"), create).ok
    first.ok(*SYNC)
    assert status(first, "sync") == "Sync Failure"
    first.ok(
        "POST", "cm", {"command": "run", "utilCmdArgs": "config-sync force-full-load-push to-group failover"}
    )
    assert status(first, "sync") == "In Sync"


def test_a_token_is_good_on_one_unit_only():
    pair = HaPair()
    first, second = clients(pair)
    first.use_token("admin", pair.active.password)
    assert_refused(second.send("GET", "ltm/pool"), 401, "does not exist")


def test_a_unit_that_reboots_unsaved_falls_out_of_sync():
    pair = HaPair(auto_sync=True)
    pair.active.post("net/vlan", {"name": "inside"})
    pair.standby.restore(pair.standby.snapshot())
    assert pair.status == "In Sync"
    pair.active.post("ltm/pool", {"name": "/akelb/web"})
    pair.standby.reboot()
    assert (pair.status, pair.standby.items("ltm/pool")) == ("Changes Pending", [])
