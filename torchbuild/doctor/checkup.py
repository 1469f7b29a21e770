"""Look at every node under the real launcher, and then run a plain MPI job there."""

import os
import shutil
import sys
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchbuild import diagnose, launch
from torchbuild.detect import modules, mpi_choice, scheduler
from torchbuild.detect.machine import absolute
from torchbuild.detect.python import DEFAULT_TARGET, active_environment
from torchbuild.doctor import mpi as mpi_checks
from torchbuild.doctor import nodes
from torchbuild.doctor.network import Network
from torchbuild.doctor.outcome import Outcome, judged, skipped
from torchbuild.launch import Job, Setup, allocation, host_mpi, inside, post_mortem, transport, world
from torchbuild.launch.mpis import find_mpis, without_wrapper
from torchbuild.model import Failure, Finding, Mpi, Site, error, most_important_first
from torchbuild.model.report import Checkup
from torchbuild.ranks.programs import events, node

_CONNECT_SECONDS = 4


@dataclass(frozen=True)
class Options:
    layout: launch.Layout = field(default_factory=launch.Layout)
    folders: tuple[str, ...] = ()
    """Where flock is tried, besides the working folder."""
    mpi: str | None = None
    launcher: str | None = None
    launcher_arguments: tuple[str, ...] = ()
    timeout: float = 60
    image: inside.ImageChoice | None = None
    python: str = ""
    """The image's Python, if its default will not do."""


def run(options: Options, log: Callable[[str], None] = lambda line: None) -> Checkup:
    env = dict(os.environ)
    allocation.require_nodes(options.layout, env)
    site, host_mpis = _find_mpis(options.mpi, env)
    plain = Setup(sys.executable, options.layout, None, env, options.timeout, log)
    folders = list(dict.fromkeys([str(Path.cwd()), *options.folders]))
    if options.image:
        entered = inside.enter(options.image, options.python, host_mpis, env, log, folders=options.folders)
        mpi = entered.mpi(host_mpi.library(entered.bound) if entered.bound and options.image.bind_mpi else "")
        launcher = entered.launcher(mpi, options.launcher, options.launcher_arguments)
        plain = replace(entered.alone, layout=options.layout, timeout=options.timeout)
        remarks, no_mpi = entered.remarks(mpi), _no_mpi_in(options.image)
    else:
        mpi = next(iter(host_mpis), None) or _run_time_only(plain)
        wants_launcher = mpi or options.launcher or options.layout.nodes > 1
        launcher = launch.choose(mpi, options.launcher, options.launcher_arguments) if wants_launcher else None
        remarks, no_mpi = [], mpi_choice.not_found(site, None)
    if not launcher and options.layout.nodes > 1:
        raise Failure(post_mortem.no_launcher())
    setup = replace(plain, launcher=launcher, variables=mpi.wrapper_env if mpi else {})

    with setup.rendezvous_folder() if options.layout.nodes > 1 else nullcontext("") as rendezvous:
        survey = setup.run(
            node.__name__,
            folders=folders,
            library=mpi.library if mpi else "",
            rendezvous=rendezvous,
            size=options.layout.ranks,
            connect_seconds=min(_CONNECT_SECONDS, options.timeout / 4),
        )
    network = Network(survey, env)
    started = _launch(setup, survey)

    mpi_works, used = False, ""
    failed_jobs = [] if survey.ending.ok else [survey]
    if not mpi or not launcher:
        of_mpi = mpi_checks.no_world(post_mortem.no_launcher() if mpi else no_mpi)
    elif len(survey.events_of(events.Limits)) < options.layout.ranks:
        of_mpi = mpi_checks.not_run("launch failed")
    else:
        attempt = world.form(setup, mpi.library)
        setup = replace(setup, launcher=attempt.setup.launcher)
        mpi_works, used = attempt.formed, transport.used(attempt.job)
        remarks += mpi_checks.gpu_switch(mpi, env)
        failed_jobs += [] if mpi_works else [attempt.job]
        of_mpi = mpi_checks.judge(attempt, mpi, network.interface)

    of_nodes: list[tuple[str, type[events.RankEvent], Callable[[], Outcome]]] = [
        (
            "mpi_library",
            events.Library,
            lambda: nodes.mpi_library(survey.events_of(events.Library), mpi.library if mpi else ""),
        ),
        ("flock", events.HostName, lambda: nodes.flock(survey.events_of(events.Flock), folders, network.master)),
        ("host_names", events.HostName, network.host_names),
        ("tcp", events.HostName, lambda: network.tcp(mpi_works=mpi_works)),
        ("shm", events.Limits, lambda: nodes.shared_memory(survey.events_of(events.Limits))),
        ("memlock", events.Limits, lambda: nodes.locked_memory(survey.events_of(events.Limits))),
        ("gpus", events.Gpus, lambda: nodes.gpus(survey.events_of(events.Gpus))),
        ("driver", events.Gpus, lambda: nodes.driver(survey.events_of(events.Gpus))),
    ]
    outcomes = [started, *of_mpi] + [
        judge() if len(survey.events_of(answer)) == options.layout.ranks else skipped(check, "not every rank answered")
        for check, answer, judge in of_nodes
    ]
    findings = [finding for outcome in outcomes for finding in outcome.findings] + remarks
    if post_mortem.gives_no_cause(findings):
        for job in failed_jobs:
            findings += diagnose.further_causes(job.other_lines, findings)
    return Checkup(
        mpi=mpi.name if mpi else "",
        world_size=options.layout.ranks,
        command=setup.line,
        hosts=tuple(sorted(survey.hosts)),
        results=tuple(outcome.check for outcome in outcomes),
        findings=most_important_first(findings),
        exports=network.exports,
        transports={"mpi": used} if used else {},
    )


def _find_mpis(named: str | None, env: Mapping[str, str]) -> tuple[Site, tuple[Mpi, ...]]:
    """The named MPI, or else all. The one that `build` would take comes first."""
    target = absolute(active_environment(env) or DEFAULT_TARGET)
    site = Site("", mpi=find_mpis(named, env, [target]), modules=modules.find(env), scheduler=scheduler.name(env))
    chosen = mpi_choice.choose(site, named, target=str(target)).mpi
    if named and not chosen:
        raise Failure(mpi_choice.not_found(site, named))
    return site, (chosen,) if named and chosen else site.mpi


def _run_time_only(plain: Setup) -> Mpi | None:
    """An MPI with a launcher and no development files, as in the images that `container` describes."""
    launcher = shutil.which("mpiexec")
    mpi = without_wrapper(replace(plain, layout=launch.Layout(1, 1))) if launcher else None
    return replace(mpi, launcher=launcher) if mpi and launcher else None


def _no_mpi_in(image: inside.ImageChoice) -> Finding:
    fix = (
        "if it is meant to use the host's, add --bind-mpi; else name its folder: --image-args=--env=LD_LIBRARY_PATH=DIR"
    )
    return error("mpi-not-found", f"No MPI library was found in {image.reference}.", fix)


def _launch(setup: Setup, survey: Job) -> Outcome:
    has_finished = survey.ending.ok and len(survey.events_of(events.Ended)) == setup.layout.ranks
    problem = post_mortem.unshared_folder(survey) or (
        post_mortem.too_few_nodes(setup, survey)
        if has_finished
        else post_mortem.unfinished("The check of the nodes", setup, survey)
    )
    if problem:
        return judged("launch", problem.cause, problem)
    return judged("launch", f"{setup.layout.ranks} ranks on {post_mortem.some(survey.hosts)}")
