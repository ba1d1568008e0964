"""The driver against real Heat."""

import pytest

from akelb.errors import Conflict, NotLeader, Rejected, Unavailable
from akelb_drivers.heat import driver as driver_module
from tests.heat.helpers import bare_template, driver, reaches, spec
from tests.support import eventually


def test_a_stack_is_made_adopted_scaled_in_on_its_own_template_and_deleted(heat, tmp_path):
    template = tmp_path / "template.yaml"
    template.write_text(heat.template.read_text())
    first = driver(heat, uid="life", template=template)
    first.create(spec(2))
    stack = reaches(first, "ready")
    assert (stack.spec, stack.addresses) == (spec(2), ("192.0.2.10", "192.0.2.11"))
    with pytest.raises(Conflict):
        first.create(spec(2))

    template.write_text(heat.template.read_text().replace("%index%", "9%index%"))
    restarted = driver(heat, uid="life", template=template, parameters={"prefix": "198.51.100."})
    assert restarted.list() == [stack]
    restarted.update(stack, spec(1))
    smaller = reaches(restarted, "ready")
    assert (smaller.id, smaller.spec, smaller.addresses) == (stack.id, spec(1), ("192.0.2.10",))

    restarted.delete(smaller)
    restarted.delete(smaller)
    eventually(lambda: restarted.list() == [], 60)
    restarted.delete(smaller)
    with pytest.raises(Conflict):
        restarted.update(smaller, spec(2))


def test_a_failed_creation_gives_the_reason_and_a_retry_gets_the_mended_template(heat, tmp_path):
    stacks = driver(heat, uid="failing", parameters={"fail_at": "1"})
    stacks.create(spec())
    failed = reaches(stacks, "failed")
    assert "CREATE_FAILED" in failed.reason
    assert "Test Resource failed" in failed.reason
    assert failed.addresses is None
    mended = driver(heat, uid="failing", template=bare_template(tmp_path))
    mended.update(failed, spec())
    assert reaches(mended, "ready").addresses == ("192.0.2.1",)


def test_a_slow_stack_holds_up_no_call_and_takes_no_update(heat):
    stacks = driver(heat, parameters={"slow_at": "1"}, timeout="90s")
    stacks.create(spec())
    stack = reaches(stacks, "busy")
    assert heat.request("GET", f"/stacks/{stack.id}")["stack"]["timeout_mins"] == 2
    with pytest.raises(Conflict, match="IN_PROGRESS"):
        stacks.update(stack, spec(2))


def test_stacks_of_other_owners_are_neither_seen_nor_touched(heat, tmp_path):
    template = bare_template(tmp_path)
    owner = driver(heat, uid="owner", template=template)
    owner.create(spec())
    stack = reaches(owner, "ready")
    for other in ({"cluster": "b"}, {"class_name": "inner"}, {"uid": "rebuilt"}):
        stranger = driver(heat, **{"uid": "owner", "template": template, **other})
        assert stranger.list() == []
        with pytest.raises(Conflict):
            stranger.update(stack, spec(2))
        stranger.delete(stack)
        stranger.create(spec())
    assert owner.list() == [stack]


def test_a_copy_and_a_stack_of_the_same_name_without_the_tag_are_left_alone(heat, tmp_path):
    template = bare_template(tmp_path)
    stacks = driver(heat, template=template)
    stacks.create(spec())
    stack = reaches(stacks, "ready")
    shown = heat.request("GET", f"/stacks/{stack.id}")["stack"]
    parameters = {key: value for key, value in shown["parameters"].items() if "::" not in key}
    copy = {"template": template.read_text(), "parameters": parameters, "tags": ",".join(shown["tags"])}
    heat.request("POST", "/stacks", {"stack_name": "copy", **copy})
    heat.request("PATCH", f"/stacks/{shown['stack_name']}/{stack.id}", {"tags": "mine"})
    eventually(lambda: stacks.list() == [])
    with pytest.raises(Rejected, match="akelb did not make it"):
        stacks.create(spec())
    with pytest.raises(Conflict, match="does not belong"):
        stacks.delete(stack)


def test_every_ingress_gets_a_stack_of_its_own_and_every_page_is_read(heat, tmp_path, monkeypatch):
    monkeypatch.setattr(driver_module, "PAGE", 2)
    stacks = driver(heat, class_name="c" * 253, template=bare_template(tmp_path))
    names = [("a-b", "c"), ("a", "b-c"), ("a", "b.c"), ("0" * 63, "x" * 253), ("0" * 63, "x" * 252)]
    specs = {spec(1, name, namespace) for namespace, name in names}
    for each in specs:
        stacks.create(each)
    assert {stack.spec for stack in stacks.list()} == specs


def test_an_unchanged_stack_is_not_fetched_again(heat, tmp_path, monkeypatch):
    stacks = driver(heat, template=bare_template(tmp_path, "[192.0.2.1, '2001:DB8:0::5']"))
    stacks.create(spec())
    stack = reaches(stacks, "ready")
    assert stack.addresses == ("192.0.2.1", "2001:db8::5")
    paths, read = [], stacks._api.read
    monkeypatch.setattr(stacks._api, "read", lambda path, **query: paths.append(path) or read(path, **query))
    assert stacks.list() == [stack]
    assert paths == ["/stacks"]


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("[192.0.2.1, vm-1]", "'vm-1' is not an IP address"),
        ("[192.0.2.1]", "each of 2 VMs"),
        ("[192.0.2.1, 192.0.2.1]", "none twice"),
        ("{a: b}", "not a list"),
    ],
)
def test_a_wrong_output_fails_the_stack(heat, tmp_path, output, cause):
    stacks = driver(heat, template=bare_template(tmp_path, output))
    stacks.create(spec(2))
    stack = reaches(stacks, "failed")
    assert cause in stack.reason
    assert stack.addresses is None


def test_a_refusal_gives_the_cause_without_the_secret(heat, tmp_path):
    (tmp_path / "secret").write_text("hunter2\n")
    template = bare_template(tmp_path, parameters="pin: {type: number}")
    stacks = driver(heat, template=template, parameter_files={"pin": tmp_path / "secret"})
    with pytest.raises(Rejected, match=r"'pin' is invalid.*\*\*\*") as refusal:
        stacks.create(spec())
    assert "hunter2" not in str(refusal.value)


def test_a_replica_that_lost_its_lease_writes_nothing(heat):
    def fence():
        raise NotLeader("the lease ran out")

    stacks = driver(heat, fence=fence)
    with pytest.raises(NotLeader):
        stacks.create(spec())
    assert stacks.list() == []


def test_an_outage_is_never_an_empty_listing(heat, tmp_path):
    stacks = driver(heat, template=bare_template(tmp_path))
    stacks.create(spec())
    stack = reaches(stacks, "ready")
    heat.stop()
    try:
        with pytest.raises(Unavailable):
            stacks.list()
        with pytest.raises(Unavailable):
            stacks.delete(stack)
    finally:
        heat.start()
    assert stacks.list() == [stack]
