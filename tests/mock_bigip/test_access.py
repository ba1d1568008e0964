import pytest

from .client import assert_refused, in_process


@pytest.fixture
def manager(device):
    device.post("auth/partition", {"name": "other"})
    device.post("ltm/pool", {"name": "theirs", "partition": "other"})
    device.post("ltm/pool", {"name": "shared"})
    device.add_user("mia", "secret", "Manager", "akelb")
    return in_process(device, "mia", "secret")


def test_a_request_needs_credentials(api):
    api.session.auth = None
    assert_refused(api.send("GET", "ltm/pool"), 401, "no user authentication header or token detected")
    assert_refused(api.login("admin", "wrong"), 401, "Authentication failed.")


def test_a_token_expires_however_much_it_is_used(api, device, clock):
    api.use_token("admin", device.password)
    clock.now += 1199
    api.get("ltm/pool")
    clock.now += 1
    assert_refused(api.send("GET", "ltm/pool"), 401, "X-F5-Auth-Token has expired.")


def test_a_user_has_at_most_a_hundred_live_tokens(api, device, clock):
    assert all(api.login("admin", device.password).ok for _ in range(100))
    assert_refused(api.login("admin", device.password), 400, "maximum active login tokens")
    clock.now += 1200
    assert api.login("admin", device.password).ok


def test_wrong_passwords_lock_an_account_until_its_password_is_set(api, device):
    device.quirks.lockout_after = 2
    answers = [api.login("admin", word).ok for word in ("x", device.password, "x", "x", device.password)]
    assert answers == [False, True, False, False, False]
    device.set_password("admin", "new")
    assert api.login("admin", "new").ok


def test_the_log_holds_no_password(api, device):
    api.login("admin", device.password)
    assert device.password not in repr(device.requests)


def test_a_manager_writes_its_partition_and_reads_common_too(manager):
    assert manager.transact(("POST", "ltm/pool", manager.body("web", members=["192.0.2.1:80"]))).ok
    assert [pool["name"] for pool in manager.get("ltm/pool")["items"]] == ["shared", "web"]
    assert manager.get("auth/user/mia")["partitionAccess"] == [{"name": "akelb", "role": "manager"}]


@pytest.mark.parametrize(
    ("request_", "status", "text"),
    [
        (("POST", "ltm/pool", {"name": "x"}), 400, "01070822"),
        (("DELETE", "ltm/pool/~other~theirs"), 400, "01070822"),
        (("GET", "ltm/pool/~other~theirs"), 400, "01070822"),
        (("POST", "net/vlan", {"name": "/akelb/x"}), 400, "01070822"),
        (("POST", "auth/partition", {"name": "x"}), 400, "01070822"),
        (("POST", "ltm/virtual", {"name": "/akelb/x", "metadata": ["k"]}), 400, "(virtual_server_metadata)"),
        (("POST", "sys/config", {"command": "save"}), 401, "Authorization failed: user="),
        (("POST", "cm", {"command": "run"}), 401, "Authorization failed: user="),
        (("GET", "auth/user/admin"), 401, "Authorization failed: user="),
    ],
)
def test_a_manager_is_denied(manager, request_, status, text):
    assert_refused(manager.send(*request_), status, text)


def test_a_guest_reads_and_cannot_write_even_in_a_transaction(device):
    device.add_user("gus", "secret", "guest")
    guest = in_process(device, "gus", "secret")
    assert guest.names("ltm/pool") == []
    assert_refused(guest.transact(("POST", "ltm/pool", guest.body("web"))), 400, "01070822")


def test_quirks_change_what_a_manager_may_do(device, manager):
    device.quirks.metadata_needs_admin = False
    assert manager.create("ltm/pool", "web", metadata=["k"])["metadata"][0]["name"] == "k"
    device.quirks.basic_auth_needs_admin = True
    assert manager.send("GET", "ltm/pool").status_code == 401


def test_a_transaction_belongs_to_its_user(api, manager):
    transaction = api.queue(("POST", "ltm/pool", {"name": "x"}))
    assert manager.commit(transaction).status_code == 404
    assert (len(api.get("transaction")["items"]), manager.get("transaction")["items"]) == (1, [])
