"""Run ninja, which carries on from wherever it stopped."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchbuild import diagnose, recipes
from torchbuild.build import canaries, configure, distcc, header_check, ninja, shortcuts, timing
from torchbuild.build.context import Context
from torchbuild.build.schedule import Compile, Limits, Schedule
from torchbuild.build.unity.tree import UnityBuild, group_in
from torchbuild.model import error, warning
from torchbuild.model.values import duration
from torchbuild.plan import jobs

# A shorter compile shows its faults soon enough, and would lose more to idle cores than canaries could save.
_CANARIES_FROM_SECONDS = 600
_SECONDS_BETWEEN_FORECASTS = 5
# It is one step that runs make with all the jobs, so nothing else may run beside it.
_BUNDLED_NCCL = "nccl_external"
# CMake's own name for all that must precede a target's compiles.
_GENERATED_FILES = "cmake_object_order_depends_target_torch_cpu"
_OUT_OF_MEMORY = error(
    "compiler-killed",
    "Even a single compiler was killed, most likely for memory.",
    "run the same command with more memory, on a compute node; it carries on where it stopped",
)
_FAILED = error(
    "compile-failed", "The compile failed.", "repair what the line above names; the same command carries on"
)


@dataclass
class _Run:
    """Follows one run of ninja: tells the progress, and keeps the output of the steps that fail."""

    context: Context
    costs: Mapping[str, float]
    jobs: int
    forecast: timing.Forecast | None = None
    failures: list[list[str]] = field(default_factory=list)
    was_killed: bool = False
    _open_failure: list[str] = field(default_factory=list)
    _ended: set[str] = field(default_factory=set)
    _started: float = field(default_factory=time.monotonic)
    _next_forecast: float = 0

    def on_line(self, line: str) -> None:
        if status := ninja.STATUS.match(line):
            self.close_failure()
            self._ended.add(ninja.output_of(line))
            self._tell_time_left()
            self.context.progress.advanced(int(status[1]), int(status[2]))
        elif line.startswith(("FAILED: ", "ninja: error")):
            self.close_failure()
            self._open_failure = [line]
        elif self._open_failure:
            self._open_failure.append(line)

    def close_failure(self) -> None:
        if self._open_failure:
            self.failures.append(self._open_failure)
            self.was_killed |= diagnose.compiler_was_killed(self._open_failure)
            self._open_failure = []

    @property
    def real_failures(self) -> list[list[str]]:
        """Those that mending a unity group cannot cure."""
        return [failure for failure in self.failures if not group_in(failure[0])]

    def is_hopeless(self) -> bool:
        return self.was_killed or bool(self.real_failures)

    def done(self) -> list[ninja.Step]:
        return [step for step in ninja.logged_steps(self.context.work.build_dir) if step.output in self._ended]

    def _tell_time_left(self) -> None:
        elapsed = time.monotonic() - self._started
        if self.forecast and self.costs and elapsed > self._next_forecast:
            self._next_forecast = elapsed + _SECONDS_BETWEEN_FORECASTS
            left = self.forecast.seconds_left(self.costs, self.done(), elapsed, self.jobs)
            self.context.progress.weighed(elapsed / (elapsed + left))


@dataclass
class _Compiler:
    context: Context
    env: Mapping[str, str]
    unity: UnityBuild | None
    limits: Limits | None
    forecast: timing.Forecast = field(default_factory=timing.Forecast)

    def run(self) -> None:
        schedule, file, limits = self._prepare()
        compiles = schedule.among(ninja.to_do(file, self.env))
        if sum(each.seconds for each in compiles) / limits.jobs > _CANARIES_FROM_SECONDS:
            self._run_canaries(file, compiles)
        self._build_if_present(_BUNDLED_NCCL)
        ready = self._ready_to_compile(schedule, file)
        with shortcuts.used_for(ready, limits.jobs, self.context, self.env) as self.env:
            self._build([])

    def _ready_to_compile(self, schedule: Schedule, file: Path) -> Iterator[Compile]:
        """The compiles that are left, once the generated sources and headers exist."""
        self._build_if_present(_GENERATED_FILES)
        yield from schedule.among(ninja.to_do(file, self.env))

    def _build_if_present(self, target: str) -> None:
        if f"\nbuild {target}: " in (self.context.work.build_dir / "build.ninja").read_text():
            self._build([target])

    def _run_canaries(self, file: Path, compiles: list[Compile]) -> None:
        started = time.monotonic()
        objects = canaries.choose(each for each in compiles if not group_in(each.output))
        self.context.remark(f"First {len(objects)} canaries: files from each bundled project and of each kind")
        for wave in canaries.waves({each: len(ninja.to_do(file, self.env, [each])) for each in objects}):
            self._build(wave)
        finished = {each.waits_for for each in compiles if each.output in objects}
        header_check.check(self.context, (each for each in compiles if each.waits_for in finished), self.env)
        self.context.remark(f"The canaries compiled in {duration(time.monotonic() - started)}")

    def _prepare(self) -> tuple[Schedule, Path, Limits]:
        build_dir = self.context.work.build_dir
        # Our copy of the file does not renew itself.
        self.context.run(["ninja", "-C", build_dir, "build.ninja"], fails_as=_FAILED, env=self.env)
        schedule = Schedule(build_dir, is_optimised=self.context.plan.profile != "quick")
        self.limits = self.limits or _limits(self.context, schedule)
        return schedule, schedule.write(self.limits), self.limits

    def _build(self, targets: Sequence[str]) -> None:
        """Build `targets`, or everything. A killed compiler and a broken unity group are remedied on the way."""
        context = self.context
        while True:
            schedule, file, limits = self._prepare()
            # Only the run for everything can tell when the stage ends. The others show the machine's pace.
            compiles = schedule.compiles if targets else schedule.among(ninja.to_do(file, self.env))
            costs = {each.output: each.seconds for each in compiles}
            run = _Run(context, costs, limits.jobs, None if targets else self.forecast)
            # A unity group that fails is mended afterwards, so it must not stop the others.
            options = ["-j", str(limits.jobs), "-k", "0" if self.unity and not targets else "1"]
            argv = ["ninja", "-C", str(file.parent), "-f", file.name, *options, *targets]
            context.progress.weighed(0)
            result = context.stream(argv, run.on_line, env=self.env, stop=run.is_hopeless)
            self.forecast.learn(costs, run.done())
            if result.ok:
                return
            run.close_failure()
            if run.was_killed and limits.jobs > 1:
                self.limits = limits.halved()
                count = self.limits.jobs
                context.remark(f"A compiler was killed, most likely for memory. Carrying on with {count} at a time")
            elif run.real_failures or not self._mend(run.failures, limits):
                lines = run.real_failures[0] if run.real_failures else result.stdout.splitlines()
                raise context.failure(_OUT_OF_MEMORY if run.was_killed else _FAILED, lines)

    def _mend(self, failures: list[list[str]], limits: Limits) -> bool:
        context, unity = self.context, self.unity
        if not (unity and (evicted := unity.evict_culprits(failures))):
            return False
        unity.write()
        # One error can hide another. Only groups that are known to compile stay, so the next round is the last.
        trials, file = _Run(context, {}, limits.hungry), unity.write_trials(failures)
        argv = ["ninja", "-C", str(context.work.build_dir), "-f", str(file), "-j", str(trials.jobs), "-k", "0"]
        context.stream(argv, trials.on_line, env=self.env)
        trials.close_failure()
        evicted += unity.evict_culprits(trials.failures)
        context.remark(f"{len(evicted)} files do not compile beside their neighbours, and leave their groups")
        unity.write()
        configure.reconfigure(context, self.env)
        return True


def compile_tree(context: Context, env: Mapping[str, str]) -> None:
    build_dir = context.work.build_dir
    earlier = set(ninja.logged_steps(build_dir))
    unity = _unity_build(context) if context.plan.batched else None
    with distcc.over_nodes(context, env) as shared:
        _Compiler(context, shared.env if shared else env, unity, shared.limits if shared else None).run()
    context.outcome.slowest = timing.slowest([step for step in ninja.logged_steps(build_dir) if step not in earlier])


def _unity_build(context: Context) -> UnityBuild | None:
    plan = context.plan
    # Groups that no audit has seen are fit only for a build that nobody will train with.
    may_derive = plan.profile == "quick"
    unity = UnityBuild(context.work.tree, recipes.stored_batches(plan.source.version), may_derive=may_derive)
    unity.write()
    if groups := unity.groups:
        context.remark(f"{sum(map(len, groups.values()))} files are compiled in {len(groups)} unity groups")
        return unity
    reason = "can share a unity group" if may_derive else "are those that the stored groups were audited with"
    context.report(warning("batches-declined", f"None of this tree's files {reason}. They are compiled singly."))
    # The record tells what happened.
    context.outcome.plan = replace(plan, batched=False)
    return None


def _limits(context: Context, schedule: Schedule) -> Limits:
    plan, room = context.plan, context.site.resources
    if plan.origins["MAX_JOBS"] != "derived" or not room.memory_bytes:
        return Limits(plan.jobs, plan.jobs)
    limits = schedule.fitting(room.cores, room.memory_bytes / 2**30, jobs.gb_per_job(plan.profile, plan.cmake))
    if limits.jobs > limits.hungry:
        context.remark(f"Up to {limits.jobs} compilers run at once, {limits.hungry} of them on memory-hungry files")
    return limits
