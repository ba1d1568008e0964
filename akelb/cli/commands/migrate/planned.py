"""`akelb migrate --plan`: one wave after another, until one needs an approval."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from akelb.cli.commands.migrate.session import Session
from akelb.cli.output.progress import reading_line
from akelb.cli.output.text import vip_count
from akelb.cli.output.waves import live_lines, show_vips, show_waves
from akelb.errors import UsageError
from akelb.model import Key, Reason, unready
from akelb.model.findings import some
from akelb.operations.migration.checking import CheckWatch, try_checks
from akelb.operations.migration.course import Course, Request, chart_course
from akelb.operations.migration.plan_file import PlanFile
from akelb.operations.migration.results import Causes, Ending, Result
from akelb.operations.migration.scope import check
from akelb.operations.migration.waves import (
    WaveVips,
    awaited_approval,
    lay_out,
    require_sound,
    until_next_approval,
)
from akelb_drivers.checks import make_checks


@dataclass
class PlanCommand:
    session: Session
    plan: PlanFile
    path: Path
    request: Request  # what the options say
    step: int | None = None  # the only one at which `--approve` may pass
    causes: Causes = field(default_factory=dict)  # why VIPs have not moved
    awaited: tuple[str, int] | None = None  # the wave that needs an approval, and its percent
    arrived: list[str] = field(default_factory=list)  # the waves that this command has ended

    def __post_init__(self) -> None:
        self.refresh()

    def refresh(self) -> None:
        self.layout = lay_out(self.session.operator, self.plan)

    def roll_back(self, name: str) -> Result:
        lost = next((each for each in self.layout.waves if each.lost_at is not None), None)
        found = self.layout.named(name) if name else self.layout.under_way or lost
        if found is None:
            raise UsageError("no wave is under way: name the one to roll back with --wave")
        if not found.balancers:
            raise UsageError(f"the wave {found.wave.name} has no VIP, so nothing was changed")
        if found.state == "pending" and not any(each.record.intent.run for each in found.balancers):
            return Result(Ending.ROLLED_BACK, f"the wave {found.wave.name} has nothing to roll back")
        selection = found.selection
        if found.run and not name:  # what an earlier run of the wave has moved stays
            keys = (each.record.key for each in found.balancers)
            others = (f"{key.namespace}/{key.name}" for key in keys if key.id not in found.run.health)
            selection = replace(selection, excluded=tuple(sorted({*selection.excluded, *others})))
        return self.session.roll_back(replace(self._request(found), selection=selection))

    def hold(self) -> Result:
        found = self.layout.under_way
        return self.session.hold(self._request(found) if found else self.request, self.layout.balancers)

    def preview(self) -> Result:
        operator, request = self.session.operator, self.request
        require_sound(operator, self.layout)
        waivers = request.allow_missing_routes, request.assume_reachable, request.waivers
        blocked = check(operator, request.move, request.selection, *waivers).blocked
        self.refresh()
        pending = [balancer.record.key for each in self.layout.waves for balancer in each.pending]
        self.causes = {key: blocked[key] for key in pending if key in blocked}
        show_vips(self.session.screen.say, self.layout, self.causes, operator.unreadable)
        unmet = [each.wave.name for each in self.layout.waves if each.pending and self._try_checks(each)]
        if self.causes and not self.session.only_movable:
            count, also = (
                f"{len(self.causes)} of {vip_count(len(pending))}",
                ", and a check fails" * bool(unmet),
            )
            return Result(Ending.REFUSED, f"{count} could not move now{also}")
        if unmet:
            return Result(Ending.REFUSED, f"a check would hold up the wave {unmet[0]}")
        return Result(Ending.DRY_RUN, "nothing was changed")

    def _try_checks(self, found: WaveVips) -> bool:
        """Runs each check of a wave once. Returns whether one stands in its way."""
        screen, checks = self.session.screen, make_checks(found.wave.checks, self.path)
        watch = CheckWatch(self.session.operator, checks)
        if watch:
            screen.say(f"The checks of the wave {found.wave.name}:", "bold")
        unmet = try_checks(watch, self.plan.move, found.step or 0, found.pending)
        for reading in watch.readings:
            screen.say(*reading_line(reading))
        return bool(unmet)

    def go_on(self, approve: bool, named: str) -> Result:
        """`approve` is for what the plan waits for now, which must be in the wave that is `named`, if any."""
        try:
            result = self._take_waves(approve, named)
        except UsageError as error:
            if not self.arrived:
                raise
            result = Result(Ending.REFUSED, str(error))
        if result.ending is not Ending.REFUSED or not self.arrived:
            return result
        rest = result.message.replace("nothing was changed", "nothing more was changed")
        return replace(result, message=f"the wave {self.arrived[-1]} has arrived. Next, {rest}")

    def _take_waves(self, approve: bool, named: str) -> Result:
        operator, found, tried = self.session.operator, self.layout.under_way, set[Key]()
        if approve and found and found.run and found.run.is_held:
            self._require_named(found, named)
            return self.session.end_hold(self._request(found), [found.run])
        show_waves(self.session.screen.say, self.layout)
        while found := self.layout.next_wave(tried):
            require_sound(operator, self.layout)
            course = chart_course(operator, self._request(found))
            taken = course.scope.movable if course.resumes else found.pending
            tried.update(each.record.key for each in taken)
            stuck = course.scope.blocked.keys() >= {each.record.key for each in found.pending}
            if self.session.only_movable and stuck and not course.resumes:
                self.causes |= course.scope.blocked
                self.session.screen.explain(f"Left out of the wave {found.wave.name}:", course.scope.blocked)
                # An approval that names no wave may be meant for this one.
                approve &= named != found.wave.name if named else awaited_approval(found, course) is None
                continue
            if approve:
                self._require_named(found, named, ". To pass it by, add --only-movable" * stuck)
            if result := self._take(found, course, approve):
                return result
            approve, self.session.yes = False, True
            self.arrived.append(found.wave.name)
            self.refresh()
            tried -= {key for each in self.layout.waves for key in each.turned_back}
        require_sound(operator, self.layout)
        return self._verdict()

    def _require_named(self, found: WaveVips, named: str, advice: str = "") -> None:
        if named and self.layout.named(named) is not found:
            raise UsageError(
                f"the plan is at the wave {found.wave.name}, not {named}, so nothing was changed{advice}"
            )

    def _request(self, found: WaveVips) -> Request:
        wave, names = found.wave, tuple(sorted(each.name for each in found.wave.checks))
        selection = found.run.selection if found.run else found.selection
        return replace(
            self.request,
            selection=selection,
            steps=wave.steps,
            pause=wave.pause,
            checks=names,
            wave=wave.name,
            waves_left=sum(bool(each.pending) for each in self.layout.waves if each.wave is not wave),
            decided_on=self.layout.versions,
        )

    def _take(self, found: WaveVips, course: Course, approve: bool) -> Result | None:
        """Takes a wave as far as it may go. Returns None if the next may follow."""
        wave, awaited = found.wave, awaited_approval(found, course)
        self.causes |= course.scope.blocked
        if awaited is not None and not approve:
            return self._waiting(found, awaited)
        if approve and awaited is None:
            raise UsageError(f"the wave {wave.name} waits for no approval: run the command without --approve")
        if approve and self.step not in (None, awaited):
            raise UsageError(
                f"the wave {wave.name} waits at {awaited}%, not {self.step}%, so nothing was changed"
            )
        course = until_next_approval(wave, course, awaited)
        approved = f"the wave {wave.name} at {awaited}%" if approve else ""
        with self.session.command("migrate", self._request(found), approved) as command:
            command.screen.say(f"Wave {wave.name}:", "bold underline")
            command.screen.waves = live_lines(self.layout, wave.name)
            result = command.move(course, make_checks(wave.checks, self.path), self.session.only_movable)
            self.causes |= result.causes
            if result.ending is Ending.PAUSED:
                result = self._waiting(replace(found, turned_back=[], run=None), course.until)
            elif result.ending is Ending.PARTLY and course.until < 100:
                self.awaited = wave.name, course.until
            elif _is_only_churn(result):
                result = Result(Ending.ARRIVED, f"the wave {wave.name} has arrived at {self.plan.target}")
            command.recorder.end(result.ending.value, result.message)
        if result.ending.is_success:
            return None if result.ending is Ending.ARRIVED else result
        return replace(result, message=f"the wave {wave.name}: {result.message}")

    def _waiting(self, found: WaveVips, percent: int) -> Result:
        name, self.awaited = found.wave.name, (found.wave.name, percent)
        fix, back = f"add --approve --wave {name}", some(found.turned_back)
        fix += ", and keep --only-movable" * bool(self.session.only_movable and self.causes)
        if found.turned_back and not percent:
            return Result(Ending.REFUSED, f"{back} went back to {self.plan.source}: to try again, {fix}")
        if found.run and found.run.is_held:
            return Result(Ending.WAITING, f"the wave {name} is held at {percent}%: to end the hold, {fix}")
        where = f"at {percent}%" if percent else "before it begins"
        where += f", without {back}" if found.turned_back else ""
        return Result(Ending.WAITING, f"the wave {name} waits for an approval {where}: {fix}")

    def _verdict(self) -> Result:
        """Judges every wave afresh: a VIP that arrived days ago may have lost its pods since."""
        move, planned = self.plan.move, self.layout.balancers
        late = [each for each in planned if not move.has_arrived(each)]
        left_out = {each.record.key for each in late if self.session.only_movable} & self.causes.keys()
        unknown = [unready(Reason.NOT_ARRIVED, f"{move.source} still gets new connections")]
        self.causes = {key: self.causes[key] for key in left_out} | {
            each.record.key: move.obstacles(each) or unknown
            for each in late
            if each.record.key not in left_out
        }
        self.session.screen.explain("Not arrived:", self.causes)
        if len(late) > len(left_out):
            return Result(Ending.STOPPED, f"not every VIP of the plan has arrived at {move.target}")
        outside = [each for each in self.layout.outside if not move.is_done(each.record)]
        rest = f", and {move.source} keeps {vip_count(len(outside))} in no wave" * bool(outside)
        return Result(
            Ending.ARRIVED,
            f"{len(planned) - len(late)} of {len(planned)} VIPs arrived at {move.target}{rest}",
        )


def _is_only_churn(result: Result) -> bool:
    """Tells whether a run has arrived, but for VIPs that have appeared or gone."""
    reasons = {cause.reason for causes in result.causes.values() for cause in causes}
    return result.ending is Ending.STOPPED and bool(reasons) and reasons <= {Reason.NEW, Reason.GONE}
