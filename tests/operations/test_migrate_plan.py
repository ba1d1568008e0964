"""`akelb migrate --plan`, through the command line."""

import json
import re

import pytest
import yaml

from akelb.cli.commands.migrate import moving
from akelb.cli.commands.migrate.planned import PlanCommand
from akelb.errors import ConfigError
from akelb.model.commands.selection import Selection
from akelb.operations.migration.plan_file import read_plan
from tests.adoption.scene import ok
from tests.operations.test_evict import command_line
from tests.operations.test_migrate import roll_back
from tests.output_schemas import checked
from tests.services.test_keeping import advised
from tests.test_docs import ROOT

PAGE = (ROOT / "docs/reference/plans.md").read_text()
NAMES = ("docs", "shop-api", "shop-db", "shop-web")
WAVES = [
    {"name": "internal", "names": ["docs*"]},
    {"name": "shop", "names": ["shop-*"], "exclude": ["default/shop-db"], "approve": [0, 10]},
    {"name": "rest", "approve": [0], "steps": [100]},
]
HEAD = "from: cluster-a\nto: cluster-b\n"


class Plan:
    def __init__(self, world, akelb, path):
        self.world, self.akelb, self.path = world, akelb, path
        self.write(WAVES)

    def write(self, waves, **keys):
        keys = {"from": "cluster-a", "to": "cluster-b", "steps": [10, 100], "pause": 0, **keys}
        self.path.write_text(yaml.safe_dump({**keys, "waves": waves}))

    def __call__(self, *words):
        return self.akelb("migrate", "--plan", str(self.path), "--yes", *words)

    def json(self, *words, code=0):
        done = self("-o", "json", *words)
        assert done.exit_code == code, (done.exception, done.output)
        return checked("migrate", done.stdout)

    def shares(self, *names):
        return [self.world.shares(f"_{name}_").get("cluster-b", 0) for name in names or NAMES]

    def deploy(self, *names):
        for site in self.world.sites:
            for name in names:
                site.deploy(name, {"drain-timeout": "0"})
            self.world.run()


@pytest.fixture
def plan(world, tmp_path):
    world.b.restart(join="standby")
    with command_line(world, tmp_path, kubeconfig=str(world.a.server.kubeconfig)) as akelb:
        made = Plan(world, akelb, tmp_path / "plan.yaml")
        made.deploy(*NAMES)
        yield made


def states(document):
    return [wave["state"] for wave in document["waves"]]


def test_each_approval_passes_one_gate_and_a_second_run_passes_none(plan):
    plan.write(WAVES, checks=[{"name": "smoke", "command": ["true"]}])
    assert "waits for no approval" in str(plan("--approve").exception)
    for flags, shares, awaits in (
        ([], [100, 0, 0, 0], {"wave": "shop", "step": 0}),
        (["--approve", "--note", "CHG-7"], [100, 10, 0, 10], {"wave": "shop", "step": 10}),
        (["--approve"], [100, 100, 0, 100], {"wave": "rest", "step": 0}),
    ):
        for found in (plan.json(*flags), plan.json()):
            assert (found["result"], found["awaits"], plan.shares()) == ("waiting", awaits, shares)
    found = plan.json("--approve")
    assert (found["result"], states(found), plan.shares()) == ("arrived", ["arrived"] * 3, [100] * 4)

    actions = json.loads(plan.akelb("history", "-o", "json").stdout)["actions"]
    assert [(each["approved"], each["note"], each["result"]) for each in actions] == [
        ("", "", "arrived"),
        ("the wave shop at 0%", "CHG-7", "waiting"),
        ("the wave shop at 10%", "", "arrived"),
        ("the wave rest at 0%", "", "arrived"),
    ]
    assert {each["checks"][0].split(" (")[0] for each in actions} == {"smoke: passed"}


def test_between_two_waves_status_says_that_the_plan_goes_on(plan):
    plan()
    assert "to go on: akelb migrate --plan FILE\n" in plan.akelb("status").stdout
    for _ in range(3):
        plan("--approve")
    assert "to go on" not in plan.akelb("status").stdout


def test_a_check_that_fails_once_is_shown_though_it_passes_next(plan, tmp_path):
    script = f'[ "$AKELB_PERCENT" != 10 ] || [ -e {tmp_path}/once ] || {{ touch {tmp_path}/once; exit 1; }}'
    plan.write(WAVES, checks=[{"name": "smoke", "command": ["sh", "-c", script]}])
    output = plan().stdout
    assert ("Check smoke: failed" in output, "A check has failed at 10%" in output) == (True, True)
    assert plan.shares() == [100, 0, 0, 0]


def test_a_dry_run_lists_each_wave_what_is_in_none_and_what_could_not_move(plan):
    plan.write(WAVES[:2])
    plan.world.a.deploy("shop-own", shared=False)
    plan.world.run()
    plan.world.writes()
    done = plan("--dry-run")
    assert "1 of 4 VIPs could not move" in str(done.exception)
    assert re.search(
        r"Wave shop: 3 VIPs.*shop-own.*set mclb to .true.*In no wave.*shop-db", done.stdout, re.S
    )
    assert plan.world.writes() == []

    plan.write([WAVES[0], {**WAVES[1], "approve": []}])
    assert (states(plan.json(code=1)), plan.shares()) == (["arrived", "pending"], [100, 0, 0, 0])
    found = plan.json("--only-movable")
    assert found["message"] == "3 of 4 VIPs arrived at cluster-b, and cluster-a keeps 1 VIP in no wave"


def test_a_wave_goes_back_alone_and_begins_again_only_when_approved(plan):
    plan.write([WAVES[0], {"name": "rest"}])
    ok(plan())
    assert "no wave is under way" in str(plan("--rollback").exception)
    assert "did you mean 'rest'" in str(plan("--rollback", "--wave", "rst").exception)
    ok(plan("--rollback", "--wave", "rest"))
    assert (states(plan.json(code=1)), plan.shares()) == (["arrived", "rolled-back"], [100, 0, 0, 0])
    ok(plan.akelb("shift", "cluster-a=100", "--name", "shop-*", "--yes"))
    assert plan.json(code=1)["result"] == "refused"
    ok(plan("--approve"))
    assert plan.shares() == [100] * 4

    ok(plan.akelb("shift", "cluster-a=100", "--name", "docs", "--yes"))
    assert "to try again, add --approve --wave internal" in str(plan().exception)
    assert "is at the wave internal, not rest" in str(plan("--approve", "--wave", "rest").exception)
    assert plan.shares("docs") == [0]


def test_a_failed_check_rolls_its_wave_back_and_no_earlier_one(plan):
    check = {"name": "smoke", "command": ["sh", "-c", 'test "$AKELB_PERCENT" != 10']}
    plan.write([WAVES[0], {"name": "rest", "checks": [check]}])
    assert (plan.json(code=1)["result"], plan.shares()) == ("degraded", [100, 0, 0, 0])
    assert (plan.json(code=1)["result"], plan.shares()) == ("refused", [100, 0, 0, 0])


def test_vips_that_appear_or_go_midway_take_no_approval_and_stop_nothing(plan):
    ok(plan())
    ok(plan("--approve"))
    plan.deploy("docs-new", "shop-new")
    for site in plan.world.sites:
        site.delete("shop-api")
    plan.world.run()
    assert plan.json()["awaits"] == {"wave": "shop", "step": 10}
    assert plan.json("--approve")["awaits"] == {"wave": "shop", "step": 0}
    assert plan.shares("shop-web", "docs-new", "shop-new") == [100, 100, 0]


def test_no_edit_and_no_other_command_takes_a_wave_past_its_approval(plan):
    ok(plan())
    ok(plan("--approve"))
    plain = plan.akelb("migrate", "--from", "cluster-a", "--to", "cluster-b", "--yes")
    assert "go on with `akelb migrate --plan FILE`" in str(plain.exception)
    plan.write([WAVES[0], {**WAVES[1], "approve": []}, WAVES[2]])
    assert plan.json()["awaits"] == {"wave": "shop", "step": 10}
    for waves in (WAVES[:1], [WAVES[0], WAVES[2]]):
        plan.write(waves)
        assert "the wave shop is moving" in str(plan("--approve").exception)

    plan.write([WAVES[0], {**WAVES[1], "exclude": ["*/shop-db", "*/shop-api"]}, WAVES[2]])
    (command,) = advised(str(plan("--approve").exception))
    assert plan.shares() == [100, 10, 0, 10]
    ok(plan.akelb(*command.split(), "--yes"))
    assert (plan.json("--approve", code=1)["result"], plan.shares()) == ("refused", [100, 0, 0, 100])


def test_ending_a_hold_passes_no_approval(plan):
    assert "is under way" in str(plan("--hold").exception)
    assert "waits for an approval before it begins: add --approve --wave shop" in ok(plan())
    ok(plan("--approve"))
    assert states(plan.json("--hold"))[1] == "held"
    shown = plan.akelb("status").stdout
    assert re.search(
        r"wave shop: paused and held at 10%.*\n  to go on: akelb migrate --plan FILE --approve", shown
    )
    assert (states(plan.json("--approve"))[1], plan.shares("shop-web")) == ("waiting", [10])
    ok(plan("--rollback"))
    assert plan.shares() == [100, 0, 0, 0]


def test_an_approval_is_not_passed_on_from_a_wave_that_cannot_move(plan):
    plan.write([{**WAVES[0], "approve": [0]}, WAVES[2]])
    plan.world.b.set_endpoints("docs", [])
    plan.world.run()
    assert plan.json("--approve", "--only-movable")["awaits"] == {"wave": "rest", "step": 0}
    ok(plan("--approve", "--wave", "rest", "--only-movable"))
    assert plan.shares() == [0, 100, 100, 100]


def test_no_further_wave_begins_once_an_earlier_one_has_been_taken_back(plan, monkeypatch):
    plan.write([WAVES[0], {**WAVES[1], "approve": []}, {"name": "rest"}])
    refresh = PlanCommand.refresh

    def meanwhile(command):
        if plan.shares("docs", "shop-web") == [100, 100]:
            roll_back(plan.world, selection=Selection(names=("docs",)))
        refresh(command)

    monkeypatch.setattr(PlanCommand, "refresh", meanwhile)
    assert (plan.json(code=1)["result"], plan.shares()) == ("refused", [0, 100, 0, 100])


@pytest.mark.parametrize(
    ("mine", "theirs", "share", "state"),
    [
        ([], [[], ["--rollback"]], 0, "rolled-back"),
        ([], [[], ["--hold"]], 10, "held"),
        (None, [[]], 10, "waiting"),
    ],
)
def test_a_late_answer_undoes_nothing_that_others_did_meanwhile(
    plan, monkeypatch, mine, theirs, share, state
):
    plan.write([{"name": "all", "approve": [10]}])

    def ask(*_, **__):
        monkeypatch.setattr(moving, "confirmed", lambda *_, **__: True)
        for words in theirs:
            ok(plan(*words))
        return True

    monkeypatch.setattr(moving, "confirmed", ask)
    plain = ["migrate", "--from", "cluster-a", "--to", "cluster-b", "--pause", "0"]
    late = plan.akelb(*plain) if mine is None else plan(*mine)
    assert "has changed this migration meanwhile" in str(late.exception)
    assert (plan.shares(), states(json.loads(plan("-o", "json").stdout))) == ([share] * 4, [state])


def test_after_a_wipe_the_wave_waits_where_it_stood(plan):
    plan.write([{"name": "all", "steps": [10, 50, 90, 100], "approve": [50, 90]}])
    ok(plan())
    plan.world.run(10)
    plan.world.device.wipe()
    plan.world.resync()
    plan.world.run(60)
    assert (plan.json()["awaits"], plan.shares()) == ({"wave": "all", "step": 50}, [50] * 4)
    assert (plan.json("--approve")["awaits"], plan.shares()) == ({"wave": "all", "step": 90}, [90] * 4)


def test_after_a_wipe_a_rollback_finds_the_wave_that_had_begun(plan):
    plan.write([WAVES[0], {"name": "rest", "approve": [10]}])
    ok(plan())
    plan.world.run(10)
    plan.world.device.wipe()
    plan.world.resync()
    plan.world.run(60)
    ok(plan("--rollback"))
    assert plan.shares() == [100, 0, 0, 0]


def test_status_advises_the_wave_under_way_though_an_earlier_one_has_gone_back_since(plan):
    plan.write([WAVES[0], {"name": "rest", "approve": [10]}])
    ok(plan())
    plan.world.run(10)
    ok(plan("--rollback", "--wave", "internal"))
    runs = json.loads(plan.akelb("status", "-o", "json").stdout)["runs"]
    assert [run["wave"] for run in runs if run["resume"]] == ["rest"]


def test_ending_a_hold_without_a_plan_takes_no_step(plan):
    move = ["migrate", "--from", "cluster-a", "--to", "cluster-b", "--yes"]
    ok(plan.akelb(*move, "--pause", "0", "--until", "10"))
    ok(plan.akelb(*move, "--hold"))
    assert "No command is running it" in ok(plan.akelb(*move, "--approve"))
    assert plan.shares() == [10] * 4


def test_a_mistyped_name_and_options_that_the_file_has_change_nothing(plan):
    plan.write([WAVES[0], {**WAVES[1], "exclude": ["default/shop-bd"]}])
    assert re.search("the wave shop: no VIP matches .* did you mean 'default/shop-db'", str(plan().exception))
    for words in (["--steps", "100"], ["-n", "default"], ["--hold", "--approve"], ["--wave", "shop"]):
        assert plan(*words).exit_code == 2
    assert plan.shares() == [0] * 4


def test_the_file_in_the_manual_reads_the_same_as_people_type_it(tmp_path):
    (clean := tmp_path / "clean.yaml").write_text(re.search(r"```yaml\n(.*?)```", PAGE, re.S)[1])
    text = clean.read_text().replace("[0, 10]", "10%, 0").replace("[shop, billing]", "Billing , SHOP")
    (typed := tmp_path / "typed.yaml").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", " \r\n").encode())
    assert read_plan(typed) == read_plan(clean)
    assert [wave.approve for wave in read_plan(typed).whole_waves()] == [(), (0, 10), (0,)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("to: b\nwaves: [{name: a}]", "from: this key is required"),
        ("form: a\nto: b\nwaves: [{name: a}]", "did you mean 'from'"),
        ("from: a\nto: A\nwaves: [{name: a}]", "both name a"),
        (HEAD + "waves: []", "1 to 100 waves"),
        (HEAD + "waves: [{name: a, namespaces: }]", "waves[0].namespaces: must not be empty"),
        (HEAD + "waves: [{name: a, namespace: x}]", "did you mean 'namespaces'"),
        (HEAD + "waves: [{name: a, exclude: [db]}]", "is not NAMESPACE/NAME"),
        (HEAD + "waves: [{name: a, names: [[x]]}]", "single values"),
        (HEAD + "waves: [{name: a, approve: true}]", "such as [0, 10]"),
        (HEAD + "waves: [{name: a, approve: [20]}]", "at 0, 1, 10, 50, and not at 20"),
        (HEAD + "waves: [{name: a, steps: [50]}]", "does not end at 100"),
        (HEAD + "waves: [{name: a}, {name: b}]", "must be the last"),
        (HEAD + "waves: [{name: a, names: x}, {name: A}]", "two waves have the name a"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, cause):
    (path := tmp_path / "plan.yaml").write_text(text)
    with pytest.raises(ConfigError, match=re.escape(cause)):
        read_plan(path)


def test_an_approval_that_names_its_step_passes_no_later_one_when_it_is_run_again(plan):
    approval = "--approve", "--wave", "shop", "--at", "0"
    plan()
    assert (plan(*approval).exit_code, plan.shares()) == (0, [100, 10, 0, 10])
    assert "waits at 10%, not 0%" in str(plan(*approval).exception)
    assert (plan("--approve", "--at", "10").exit_code, plan.shares()) == (2, [100, 10, 0, 10])


def test_a_refusal_after_a_wave_says_that_the_wave_has_arrived(plan):
    plan.world.a.deploy("late")
    plan.world.run()
    plan.write([{"name": "internal", "names": ["docs"]}, {"name": "rest"}])
    done = plan()
    assert str(done.exception).startswith("the wave internal has arrived. Next, the wave rest: 1 of 4 VIPs")
    assert "nothing more was changed" in str(done.exception)
    assert "cluster-b is not in it: apply the same Service there" in done.stdout


def test_only_movable_names_a_wave_that_it_passes_by_and_spends_its_approval_on_no_other(plan):
    plan()
    plan.world.clock.advance(5)
    ok(plan("--rollback", "--wave", "internal"))
    assert "to go on: akelb migrate --plan FILE --approve --wave internal" in plan.akelb("status").stdout
    plan.world.b.set_endpoints("docs", [])
    plan.world.run()
    assert "To pass it by, add --only-movable" in str(plan("--approve", "--wave", "shop").exception)
    shown = ok(plan("--approve", "--wave", "internal", "--only-movable"))
    assert "Left out of the wave internal:\n  Service default/docs" in shown
    assert ("add --approve --wave shop, and keep --only-movable" in shown, plan.shares()) == (True, [0] * 4)
    ok(plan("--approve", "--wave", "shop", "--only-movable"))
    assert plan.json("--hold")["awaits"] == {"wave": "shop", "step": 10}

    plan.world.run()
    plan.world.device.wipe()
    plan.world.run(60)
    warnings = json.loads(plan.akelb("status", "-o", "json").stdout)["warnings"]
    (lost,) = (each["message"] for each in warnings if each["reason"] == "MigrationUnwatched")
    assert "no run for the migration of Service default/shop-api" in lost
