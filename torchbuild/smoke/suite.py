"""Decide what can be tested in a torch here, and test it."""

import os
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from torchbuild import diagnose
from torchbuild.launch import Setup, allocation, post_mortem, remedies, transport, world
from torchbuild.model import Finding, Mpi, Report, Result, error, most_important_first, note, warning
from torchbuild.ranks.programs import gpus as gpu_program
from torchbuild.ranks.programs.events import Gpus
from torchbuild.smoke import loader, measurements, site_faults
from torchbuild.smoke.installed import Torch, addon_faults
from torchbuild.smoke.options import Options
from torchbuild.smoke.recommend import Trial, recommend
from torchbuild.smoke.target import Target, in_image, on_host
from torchbuild.smoke.verdict import Case, judge


def run(
    python: str,
    options: Options,
    *,
    env: Mapping[str, str] | None = None,
    expected_mpi: Mpi | None = None,
    log: Callable[[str], None] = lambda line: None,
) -> Report:
    """Test a Python's torch. With an image, `python` is a path in it, or empty for the image's default."""
    env = dict(os.environ if env is None else env)
    allocation.require_nodes(options.layout, env)
    plain = Setup(python, options.layout, None, env, options.timeout, log)
    target = in_image(plain, options) if options.image else on_host(plain, options, expected_mpi)
    torch = target.torch
    launched, findings = _with_working_pmi(target, options)
    findings += [*_about(target, options), *target.remarks]
    findings += (float16 := _float16_of_mpi(target, launched, options))
    lacking = {"mpi": {"float16": "the MPI itself fails to sum it"} if float16 else {}}
    gpus = _gpus_of_ranks(torch, launched if target.launcher_for_all else target.local)

    results: list[Result] = []
    trials: list[Trial] = []
    for backend in dict.fromkeys(options.backends or torch.backends):
        needs_launcher = backend == "mpi" or target.launcher_for_all
        setup = launched if needs_launcher else target.local
        for device in ["cuda"] if backend == "nccl" else ["cpu", "cuda"] if any(gpus) else ["cpu"]:
            case = Case(
                backend, device, setup, target.mpi, target.built_against, options.bench, lacking.get(backend, {})
            )
            if obstacle := _failure_before_start(case, torch, needs_launcher=needs_launcher):
                results.append(case.result("available", "fail", obstacle.cause))
                findings.append(obstacle)
                break
            if reason := _reason_to_skip(case, gpus, trials):
                results += case.all_checks("skipped", reason)
                continue
            trial, its_findings = _try(case, trials)
            trials.append(trial)
            results += trial.results
            findings += its_findings
    if not any(result.status in ("pass", "fail") for result in results):
        findings.append(
            error("nothing-tested", "Nothing could be tested here.", "run it on a node that has what the backends need")
        )
    nccl_log = [line for trial in trials if trial.case.backend == "nccl" for line in trial.job.other_lines]
    return Report(
        torch.version,
        tuple(results),
        commands={trial.case.backend: trial.job.command for trial in trials},
        hosts=tuple(sorted({host for trial in trials for host in trial.job.hosts})),
        findings=most_important_first(findings),
        nccl_transports=tuple(measurements.nccl_transports(nccl_log)),
        bench=tuple(timing for trial in trials for timing in trial.timings),
        recommendation=recommend(trials),
        launched=tuple(dict.fromkeys(trial.case.backend for trial in trials if trial.case.setup.launcher)),
        transports={trial.case.backend: used for trial in trials if (used := transport.used(trial.job))},
    )


def _with_working_pmi(target: Target, options: Options) -> tuple[Setup, list[Finding]]:
    """Form a world first where srun has several PMI types, or where one rank could not show a wrong launcher."""
    setup, launcher = target.launched, target.launched.launcher
    if not ("mpi" in target.torch.backends and options.includes("mpi") and target.built_against and launcher):
        return setup, []
    is_alone = options.layout.ranks == 1
    if not is_alone and (launcher.pmi_was_named or not launcher.other_pmis):
        return setup, []
    found = world.form(setup, target.built_against)
    findings = [remedies.explain(found, target.mpi)] if is_alone and found.job.events and not found.formed else []
    return replace(setup, launcher=found.setup.launcher), findings


def _float16_of_mpi(target: Target, launched: Setup, options: Options) -> list[Finding]:
    """Asked without torch, whose ranks would hang in the MPI's abort. The add-on does not use the MPI's float16."""
    has_own_backend = target.torch.has_own_mpi_backend
    if not (has_own_backend and options.includes("mpi") and target.mpi and target.built_against and launched.launcher):
        return []
    return world.dies_of_float16(launched, target.mpi, target.built_against)


def _try(case: Case, earlier: list[Trial]) -> tuple[Trial, list[Finding]]:
    """Run one backend on one device, in processes of its own, so that a crash is one result among others."""
    setup = case.setup
    # MPI needs no folder, and so works where none is shared.
    with nullcontext("") if case.backend == "mpi" else setup.rendezvous_folder() as folder:
        job = setup.run(
            ".smoke",
            backend=case.backend,
            device=case.device,
            size=setup.layout.ranks,
            rendezvous=folder,
            is_local=not setup.launcher,
            with_bench=case.bench,
            lacking=case.lacking,
        )
    mpi_passed = any(trial.case.backend == "mpi" and trial.is_usable for trial in earlier)
    results, findings = judge(case, job, lambda: site_faults.explain(case, job, mpi_passed=mpi_passed))
    if post_mortem.gives_no_cause(findings):
        findings += diagnose.further_causes(job.other_lines, findings)
    findings += filter(None, [post_mortem.too_few_nodes(setup, job)])
    findings += transport.slower_than_fabric(case.backend, job)
    return Trial(case, job, results, measurements.timings(case, job)), findings


def _gpus_of_ranks(torch: Torch, setup: Setup) -> list[str]:
    """For each rank, a name for the GPU that it would take, or "". This node's GPUs say nothing of the others'."""
    if torch.files.gpu_platform and setup.launcher and (setup.layout.nodes > 1 or setup.launcher.is_schedulers):
        answers = setup.run(gpu_program.__name__).events_of(Gpus)
        if len(answers) == setup.layout.ranks:
            return [answer.own for answer in answers]
    return [str(rank % torch.gpus) if torch.gpus else "" for rank in range(setup.layout.ranks)]


def _failure_before_start(case: Case, torch: Torch, *, needs_launcher: bool) -> Finding | None:
    if case.backend not in torch.backends:
        fix = "torchbuild build --with-mpi" if case.backend == "mpi" else f"use a torch built with {case.backend}"
        has = ", ".join(torch.backends) or "none"
        return error("backend-missing", f"torch {torch.version} has no {case.backend} backend. It has: {has}.", fix)
    if needs_launcher and not case.setup.launcher:
        return post_mortem.no_launcher()
    return None


def _reason_to_skip(case: Case, gpus: list[str], earlier: list[Trial]) -> str:
    if case.device == "cpu":
        return ""
    if not any(gpus):
        return "no GPU is visible here"
    if not all(gpus):
        return f"{gpus.count('')} of {len(gpus)} ranks see no GPU"
    if case.backend == "nccl" and len(set(gpus)) < len(gpus):
        return f"NCCL needs a GPU for each of {len(gpus)} ranks, and they have {len(set(gpus))}"
    if any(trial.case.backend == case.backend and trial.results[0].status == "fail" for trial in earlier):
        return "init failed with CPU tensors"
    return ""


def _about(target: Target, options: Options) -> list[Finding]:
    torch = target.torch
    findings = addon_faults(torch, target.local.python) if options.includes("mpi") else []
    if "mpi" not in torch.backends and not options.backends and not findings:
        findings.append(
            note("no-mpi-backend", f"torch {torch.version} has no mpi backend.", "torchbuild build --with-mpi")
        )
    if torch.files.marker.get("profile") == "quick":
        cause = "This torch was built with the quick profile: it is unoptimised, and unfit for training."
        findings.append(warning("quick-profile", cause, "for real work, build again with --profile lean or full"))
    # PyPI's wheels need only an old libstdc++.
    if not options.image and (torch.files.marker or torch.has_own_mpi_backend):
        library = Path(torch.files.folder, "lib/libtorch_cpu.so")
        findings += loader.after_other_packages(target.local.python, library, target.local.environments()[0])
    if options.layout.ranks == 1:
        findings.append(warning("one-rank", "With one rank nothing is communicated.", "test with -n 2 or more"))
    return findings
