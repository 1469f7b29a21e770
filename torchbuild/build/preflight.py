"""Before configuring PyTorch: a small CMake project uses the plan's compilers and libraries, and ranks form a world."""

import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from torchbuild import data, elf, launch, process
from torchbuild.build import environment, gate
from torchbuild.build.context import Context
from torchbuild.launch import remedies, world
from torchbuild.model import Failure, Finding, Mpi, error, warning
from torchbuild.model.values import is_on, version_key
from torchbuild.smoke import loader
from torchbuild.smoke.installed import is_same_library

# Where a failure to run would only be a warning, it is not worth a long wait.
_SHORT_WAIT_SECONDS = 10
_RANKS = 2
_CALL_PROBE = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).probe()"


def check(context: Context, env: Mapping[str, str]) -> None:
    plan = context.plan
    assert plan.compiler
    _check_cmake(context, env)
    folder = context.work.ledger.fresh(context.work.root / "preflight")
    against = f" against {plan.mpi.name} ({plan.mpi.mpicc})" if plan.mpi else ""
    fix = "repair what the line above names, or choose another with --mpi or --set CXX=...; see torchbuild detect"
    failure = error("preflight-failed", f"{plan.compiler.name} cannot build a small C++ program{against}.", fix)
    try:
        _build(context, env, folder, failure)
    except Failure:
        if reason := gate.why_mpi_test_failed(folder):
            raise context.failure(failure, [reason]) from None
        raise
    if is_on(plan.cmake.get("USE_CUDA", "OFF")):
        check_cuda(context, env, folder)
    if plan.mpi:
        headers = context.run(["ninja", "-C", folder, "-t", "deps"], fails_as=failure, env=env)
        context.report(*_check_header(plan.mpi, [folder / line.strip() for line in headers if line.endswith("/mpi.h")]))
    context.report(*_check_loading(context, folder / "libprobe.so"))
    if plan.mpi:
        context.report(*_check_ranks(context, plan.mpi))


def _build(context: Context, env: Mapping[str, str], folder: Path, failure: Finding, *defines: str) -> None:
    uncached = {**env, "CCACHE_DISABLE": "1"}
    options = ["--no-warn-unused-cli", f"-DCMAKE_CXX_STANDARD={context.plan.source.cxx_standard}", *defines]
    context.run(["cmake", "-S", data.CMAKE / "preflight", "-B", folder, *options], fails_as=failure, env=uncached)
    context.run(["cmake", "--build", folder], fails_as=failure, env=uncached)


def check_cuda(context: Context, env: Mapping[str, str], folder: Path) -> None:
    """Compile a kernel for every architecture, and link it with NCCL and cuDNN. It needs no GPU."""
    cache, wanted = context.plan.cmake, context.plan.env.get("TORCH_CUDA_ARCH_LIST", "")
    libraries = " and ".join(filter(None, map(cache.get, ("NCCL_LIBRARIES", "CUDNN_LIBRARY_PATH"))))
    cause = (
        f"{cache.get('CMAKE_CUDA_COMPILER', 'nvcc')} with {cache.get('CMAKE_CUDA_HOST_COMPILER', 'its host compiler')} "
        f"cannot build a small kernel for {wanted.replace(';', ', ')}"
        + (f", linked with {libraries}." if libraries else ".")
    )
    fix = "repair what the line above names, or choose again with --cuda, --cuda-arch, --nccl or --set CUDAHOSTCXX=..."
    architectures = f"-DPROBE_CUDA_ARCHITECTURES={';'.join(cmake_architectures(wanted))}"
    _build(context, env, folder, error("preflight-failed", cause, fix), architectures)


def cmake_architectures(torch_list: str) -> list[str]:
    """From PyTorch's spelling to CMake's: 9.0a is 90a-real, and 8.6+PTX is 86."""
    found = re.findall(r"(\d+)\.(\d[a-z]?)(\+PTX)?", torch_list)
    return [f"{major}{minor}" if ptx else f"{major}{minor}-real" for major, minor, ptx in found]


def _check_cmake(context: Context, env: Mapping[str, str]) -> None:
    failure = error("cmake-broken", "The build environment's cmake does not run.", f"remove {context.work.env}")
    version = context.run(["cmake", "--version"], fails_as=failure, env=env)[0].rpartition(" ")[2]
    if version_key(version) < version_key(context.plan.source.cmake_minimum):
        cause = f"This PyTorch needs CMake {context.plan.source.cmake_minimum}, and the build has {version}."
        context.report(error("cmake-too-old", cause, "check pip's constraints, then remove the work folder's env"))


def _check_header(mpi: Mpi, included: list[Path]) -> list[Finding]:
    own = Path(mpi.include_dirs[0], "mpi.h")
    fix = "take its folder out of CFLAGS, CXXFLAGS and CPATH, or build against that MPI"
    return [
        error("mpi-header-mixed", f"The compiler takes {header.resolve()} in place of {own}.", fix)
        for header in included
        if not header.samefile(own)
    ]


def _run_env(context: Context) -> dict[str, str]:
    """The user's own variables, since those are what the installed torch will meet."""
    plan = context.plan
    return environment.plain() | (plan.mpi.wrapper_env if plan.mpi else {}) | plan.runtime_env


def _check_loading(context: Context, probe: Path) -> list[Finding]:
    """In the target's Python, whose own run path has a say in which libraries are loaded."""
    plan, env = context.plan, _run_env(context)
    assert plan.python
    python = plan.python.executable
    result = process.run([python, "-I", "-c", _CALL_PROBE, probe], env=env)
    context.log(result.output)
    if too_old := loader.old_libstdcxx(result.stderr, f"{python} loads it, and so cannot load what is built."):
        # The add-on is loaded after torch, whose own run path may lead to a newer one.
        return (
            loader.after_other_packages(python, probe, env) if plan.is_addon else [replace(too_old, severity="error")]
        )
    if not result.ok:
        against = f" and linked against {plan.mpi.name}" if plan.mpi else ""
        cause = f"{python} {result.outcome} while loading a small library that was built as torch would be{against}."
        id, said = "mpi-does-not-load" if plan.mpi else "preflight-failed", result.stderr.strip().rpartition("\n")[2]
        return [error(id, cause, "load the modules that provide what the line above names", said)]
    loaded = result.stdout.partition(" library=")[2].strip()
    if plan.mpi and not is_same_library(loaded, plan.mpi.library):
        cause = f"A program linked against {plan.mpi.library} loads {loaded} instead, as torch would."
        fix = (
            f"take {Path(loaded).parent} out of LD_LIBRARY_PATH (unload its module) and out of LDFLAGS, "
            "or build against that MPI"
        )
        return [error("mpi-library-swapped", cause, fix)]
    findings = loader.after_other_packages(python, probe, env)
    if not plan.is_addon and elf.read(probe).yields_to_loader_path:
        findings += loader.other_libtorch(env, plan.python.target)
    return findings


def _check_ranks(context: Context, mpi: Mpi) -> list[Finding]:
    """Start ranks as the test will, so that what it would refuse is known now, and nothing else is refused."""
    wishes = context.options.smoke_options
    # Login nodes often forbid MPI, and that says nothing about the build.
    on_login_node = bool(context.site.scheduler) and not context.site.in_allocation
    will_test = context.options.test and not context.options.configure_only
    must_run = will_test and not on_login_node
    lines: list[str] = []
    causes: list[Finding] = []
    if launcher := launch.choose(mpi, wishes.launcher, wishes.launcher_arguments):
        timeout = wishes.timeout if must_run else min(wishes.timeout, _SHORT_WAIT_SECONDS)
        setup = launch.Setup(sys.executable, launch.Layout(_RANKS), launcher, _run_env(context), timeout, context.log)
        found = world.form(setup, mpi.library)
        if found.formed:
            float16 = [] if context.plan.is_addon else world.dies_of_float16(found.setup, mpi, mpi.library)
            return [*found.wrong_values(), *found.lacks_threads(mpi), *float16]
        if found.is_split:
            return [remedies.explain(found, mpi)]
        problem = f"{launcher.path} {found.job.ending.outcome} on a small program"
        lines = [line for line in found.job.other_lines if line.strip("- ")]
        causes = [remedies.explain(found, mpi)] if must_run else []
    else:
        problem = f"{mpi.name} has no launcher on this node"
    fix = f"{'add --no-test, and ' if will_test else ''}run torchbuild test on a compute node"
    severity = error if must_run else warning
    finding = severity("mpi-does-not-run", f"MPI compiles and links, but does not run here: {problem}.", fix)
    return [context.with_evidence(finding, lines[:3]), *causes]
