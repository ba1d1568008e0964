"""F5's own client, as an independent check of URLs, kinds, links and login."""

from operator import attrgetter

import pytest
from f5.bigip import ManagementRoot
from f5.bigip.contexts import TransactionContextManager

from akelb_mocks.bigip import MockBigIP

pytestmark = pytest.mark.filterwarnings("ignore:distutils Version classes")

KINDS = {
    "ltm.pools.pool": {},
    "ltm.nodes.node": {"address": "192.0.2.1"},
    "ltm.virtuals.virtual": {"destination": "198.51.100.1:80", "profiles": [{"name": "fastL4"}]},
    "ltm.virtual_address_s.virtual_address": {"address": "198.51.100.2"},
    "ltm.monitor.tcps.tcp": {},
    "ltm.monitor.https.http": {},
    "ltm.monitor.https_s.https": {},
    "ltm.monitor.udps.udp": {},
    "ltm.monitor.gateway_icmps.gateway_icmp": {},
    "ltm.profile.fastl4s.fastl4": {},
    "ltm.persistence.source_addrs.source_addr": {},
    "ltm.data_group.internals.internal": {"type": "string", "records": [{"name": "a", "data": "1"}]},
    "ltm.snat_translations.snat_translation": {"address": "198.51.100.3"},
    "net.vlans.vlan": {},
    "net.selfips.selfip": {"address": "192.0.2.5/24", "vlan": "/Common/internal"},
    "net.route_domains.route_domain": {"id": 4},
}


@pytest.fixture(scope="module")
def tm(tmp_path_factory):
    with MockBigIP(tmp_path_factory.mktemp("mock")) as mock, pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setenv("REQUESTS_CA_BUNDLE", str(mock.ca_file))
        mock.device.post("net/vlan", {"name": "internal"})
        yield ManagementRoot(
            "127.0.0.1", mock.username, mock.password, port=mock.port, token=True, verify=str(mock.ca_file)
        ).tm


def exercise(collection, factory, identity, **properties):
    factory.create(**identity, **properties)
    loaded = factory.load(**identity)
    loaded.modify(description="patched")
    assert factory.load(**identity).description == "patched"
    loaded.update(description="put")
    assert factory.load(**identity).description == "put"
    assert identity["name"] in [each.name for each in collection.get_collection()]
    loaded.delete()
    assert not factory.exists(**identity)


@pytest.mark.parametrize("kind", KINDS)
def test_the_sdk_creates_reads_changes_and_deletes(tm, kind):
    collection = attrgetter(kind.rpartition(".")[0])(tm)
    exercise(collection, attrgetter(kind)(tm), {"name": "x", "partition": "akelb"}, **KINDS[kind])


def test_the_sdk_manages_partitions(tm):
    exercise(tm.auth.partitions, tm.auth.partitions.partition, {"name": "x"})


def test_the_sdk_manages_members(tm):
    pool = tm.ltm.pools.pool.create(name="web", partition="akelb", monitor="tcp")
    exercise(pool.members_s, pool.members_s.members, {"name": "192.0.2.9:80", "partition": "akelb"})


def test_the_sdk_commits_a_transaction_and_saves(tm):
    with TransactionContextManager(tm.transactions.transaction) as api:
        api.tm.ltm.pools.pool.create(name="queued", partition="akelb")
    assert tm.ltm.pools.pool.exists(name="queued", partition="akelb")
    assert tm.sys.config.exec_cmd("save").command == "save"
