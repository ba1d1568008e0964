"""Deleting persistence records."""

import pytest

from akelb_mocks.bigip import ApiError

RECORDS = "ltm/persistence/persist-records"
WEB_1, WEB_2, API_1 = (
    ("/akelb/web", "192.0.2.1", 80),
    ("/akelb/web", "192.0.2.2", 80),
    ("/akelb/api", "192.0.2.1", 81),
)


@pytest.fixture
def forgotten(api, device):
    api.create("ltm/pool", "web", members=["192.0.2.1:80", "192.0.2.2:80"])
    api.create("ltm/pool", "api", members=["192.0.2.1:81"])
    members = set()

    class Plane:
        def forget_clients(self, *member):
            members.add(member)

    device.data_plane = Plane()
    return members


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("pool+/akelb/web+node-addr+192.0.2.1", {WEB_1}),
        ("pool,/akelb/web", {WEB_1, WEB_2}),
        ("node-addr+192.0.2.1", {WEB_1, API_1}),
        ("node-port+81", {API_1}),
        ("", {WEB_1, WEB_2, API_1}),
    ],
)
def test_each_filter_narrows_the_deletion_and_no_configuration_changes(device, forgotten, options, expected):
    device.save()
    device.delete(f"{RECORDS}?options={options}")
    assert (forgotten, device.unsaved) == (expected, False)


@pytest.mark.parametrize("options", ["pool", "pool+web", "colour+red", "node-addr+nowhere"])
def test_a_bad_filter_deletes_nothing(device, forgotten, options):
    with pytest.raises(ApiError):
        device.delete(f"{RECORDS}?options={options}")
    assert forgotten == set()


def test_a_manager_may_not(device, forgotten):
    device.add_user("manager", "secret", "Manager", "akelb")
    reply = device.session().delete(f"https://bigip.test/mgmt/tm/{RECORDS}", auth=("manager", "secret"))
    assert (reply.status_code, forgotten) == (401, set())
