"""The CMake code that runs inside PyTorch's configure step, and the proof that it did."""

from pathlib import Path

from torchbuild import data
from torchbuild.model import Finding, Plan, error, note
from torchbuild.plan.shortcuts import OF_REGISTRATION


def script(plan: Plan) -> str:
    return "\n".join((data.CMAKE / f"{name}.cmake").read_text() for name in ["hooks", *_names(plan)])


def report_file(build_dir: Path) -> Path:
    """Each hook adds a line to it, so it is removed before each configure."""
    return build_dir / "torchbuild/hooks.txt"


def reported(build_dir: Path) -> dict[str, int]:
    """On how many files or targets each hook that ran has acted."""
    file = report_file(build_dir)
    lines = file.read_text().splitlines() if file.exists() else []
    return {name: int(count) for name, count in map(str.split, lines)}


def check(plan: Plan, build_dir: Path) -> list[Finding]:
    counts = reported(build_dir)
    if skipped := [name for name in _names(plan) if name not in counts]:
        cause = f"PyTorch's CMake did not run torchbuild's hooks ({', '.join(skipped)})."
        fix = "remove whatever replaces CMAKE_TOOLCHAIN_FILE or cancels deferred calls, in --set or in the source"
        return [error("gate-hook-skipped", cause, fix)]
    if counts.get("mpi_scope") == 0:
        cause = "This tree links MPI in a way that torchbuild does not know, so a change of MPI may recompile it all."
        return [note("gate-mpi-unscoped", cause)]
    return []


def _names(plan: Plan) -> list[str]:
    settings = " ".join((plan.env | plan.cmake).values())
    # The order matters: unity groups are made of files with equal flags, and the others change flags.
    wanted = {
        "kernel_paths": True,
        "mpi_scope": plan.mpi is not None,
        "registration": any(name in plan.shortcuts for name in OF_REGISTRATION),
        # Not on top of a level that --set or an older record has put into the flags.
        "quick_kernels": plan.profile == "quick" and plan.cuda is not None and "-Xcicc" not in settings,
        "unity": plan.batched,
    }
    return [name for name, is_wanted in wanted.items() if is_wanted]
