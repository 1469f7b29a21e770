"""Run PyTorch's own configure step, never on top of a cache that another plan made."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path

from torchbuild.build import hooks, mpi_scope, ninja, shortcuts, wheel
from torchbuild.build.context import Context
from torchbuild.model import Plan, error
from torchbuild.model.secrets import holds_secret
from torchbuild.owned import write_if_changed
from torchbuild.recipes.profiles import profiles

# These vary from job to job, and change nothing that is compiled.
_NOT_CHANGES = ("MAX_JOBS", "PATH")
_OF_THE_MPI = re.compile(r"MPI|MPIEXEC_EXECUTABLE|(MPI|OMPI|OPAL|MPICH|I_MPI)_[\w.+-]+|CMAKE_\w+_LINKER_FLAGS")
# An upgrade in place keeps the commands, and its files keep their package's times, so ninja would not notice it.
_UNDER_EVERY_OBJECT = {"compiler", "CUDA", "Python"}
_HEADERS = {"MPI": "mpi.h", "NCCL": "nccl.h"}
# The bundled NCCL is built by make, which does not notice other flags.
_SHAPES_NCCL = re.compile(r"TORCH_CUDA_ARCH_LIST|CC|CXX|CUDA\w+|NVCC\w*")
_NOT_ACCEPTED = "not accepted"
_DIGEST = "sha256:"
_FAILURE = error(
    "configure-failed", "PyTorch's configure step failed.", "repair what the line above names, and run this again"
)


def configure(context: Context, env: Mapping[str, str]) -> list[str]:
    """Configure the tree for the plan, keeping the objects that still hold. Returns CMake's output."""
    work, stamp = context.work, _stamp(context)
    if not (stamp.exists() and (work.build_dir / "build.ninja").exists()):
        work.ledger.remove(work.build_dir)
        return _configure_afresh(context, env)
    before, now = _without_secrets(json.loads(stamp.read_text())), _identity(context.plan)
    changed = [name for name in before | now if before.get(name) != now.get(name)]
    if not changed:
        _prepare_hooks(context)
        return reconfigure(context, env)
    # Until the gate has passed the new cache, the next run must come this way again.
    write_if_changed(stamp, json.dumps(before | {_NOT_ACCEPTED: "yes"}, indent=1))
    _forget(context, env, {name: (before.get(name), now.get(name)) for name in changed if name != _NOT_ACCEPTED})
    return _configure_afresh(context, env)


def _forget(context: Context, env: Mapping[str, str], changes: Mapping[str, tuple[str | None, str | None]]) -> None:
    """Drop the cache, and the objects that ninja would wrongly take as good. It sees a changed command by itself."""
    build_dir, ledger = context.work.build_dir, context.work.ledger
    is_only_mpi = all(map(_OF_THE_MPI.fullmatch, changes))
    headers = {header for part, header in _HEADERS.items() if part in changes}
    headers.update(_HEADERS["MPI"] for name in changes if _OF_THE_MPI.fullmatch(name))
    stale = None if _UNDER_EVERY_OBJECT & changes.keys() else ninja.compiled_with(headers, build_dir, env)
    shown = [f"{name} ({old or 'unset'} -> {new or 'unset'})" for name, (old, new) in changes.items()]
    summary = ", ".join(shown[:3]) + (f" and {len(shown) - 3} more" if shown[3:] else "")
    if stale is None:
        context.remark(f"The plan changed, so it is configured afresh and compiled again: {summary}")
        ledger.remove(build_dir)
        return
    ledger.remove(build_dir / "CMakeCache.txt", *stale)
    if any(map(_SHAPES_NCCL.fullmatch, changes)):
        ledger.remove(*build_dir.glob("nccl*"))
    if changes and is_only_mpi:
        redone = f"{len(stale)} compiled files depend on the MPI and are redone"
        context.remark(f"Only the MPI or the link flags changed: {redone}")
    elif changes:
        context.remark(f"The plan changed, so it is configured afresh. Unaffected objects are kept: {summary}")


def _configure_afresh(context: Context, env: Mapping[str, str]) -> list[str]:
    work, plan = context.work, context.plan
    if not work.build_dir.exists():
        for step in plan.preparation:
            failure = error("preparation-failed", f"Could not {step.reason}.", "repair what the line above names")
            context.run(step.argv, fails_as=failure, env=env, cwd=work.tree)
    _prepare_hooks(context)
    # PyTorch installs into its own tree, and packs whatever it finds there.
    work.ledger.remove(*work.tree.glob("torch/lib/*.so*"), *work.tree.glob("torch/lib/*.a"))
    if plan.source.era == "scikit-build":
        # scikit-build-core cannot stop after configuring, but it can be told to build and install nothing.
        nothing = ["-Cbuild.targets=help", "-Cinstall.components=nothing"]
        command = [*wheel.command(context, work.ledger.fresh(work.stage)), *nothing]
        output = context.run(command, fails_as=_FAILURE, env=env, cwd=work.tree)
        versions = [wheel.version_of(empty) for empty in work.stage.glob("*.whl")]
        work.ledger.remove(work.stage)
    else:
        command = [work.python, "setup.py", "build", "--cmake-only"]
        output = context.run(command, fails_as=_FAILURE, env=env, cwd=work.tree)
        versions = re.findall(r"^Building wheel \w+-(\S+)$", "\n".join(output), re.MULTILINE)
    for version in versions:
        wheel.check_version(version, plan)
    # A second run finds the first one's cache, and can give other commands. The wheel step and a resume would be such
    # runs, and would compile everything again.
    return output + reconfigure(context, env)


def _prepare_hooks(context: Context) -> None:
    mpi_scope.list_users(context.work.tree)
    shortcuts.prepare(context)


def reconfigure(context: Context, env: Mapping[str, str]) -> list[str]:
    """Run CMake on its cache. setup.py would skip that, and leave the gate nothing new to read."""
    context.work.ledger.remove(hooks.report_file(context.work.build_dir))
    return context.run(["cmake", context.work.build_dir], fails_as=_FAILURE, env=env, cwd=context.work.tree)


def accept(context: Context) -> None:
    """Mark the cache as fit to resume from. One that the gate has not passed is thrown away."""
    write_if_changed(_stamp(context), json.dumps(_identity(context.plan), indent=1))


def _stamp(context: Context) -> Path:
    return context.work.build_dir / "torchbuild-plan.json"


def _identity(plan: Plan) -> dict[str, str]:
    values = {name: value for name, value in (plan.env | plan.cmake).items() if name not in _NOT_CHANGES}
    # A site can upgrade these in place.
    parts = {"MPI": plan.mpi, "compiler": plan.compiler, "CUDA": plan.cuda, "NCCL": plan.nccl, "Python": plan.python}
    # Only where it is not the profile's own way, so that stamps without it stay valid.
    if plan.batched != profiles()[plan.profile].batched:
        values["--batch"] = str(plan.batched).lower()
    return {name: part.version for name, part in parts.items() if part} | _without_secrets(values)


def _without_secrets(values: Mapping[str, str]) -> dict[str, str]:
    def stored(name: str, value: str) -> str:
        is_clear = holds_secret(name, value) and not value.startswith(_DIGEST)
        return _DIGEST + hashlib.sha256(value.encode(errors="replace")).hexdigest()[:8] if is_clear else value

    return {name: stored(name, value) for name, value in values.items()}
