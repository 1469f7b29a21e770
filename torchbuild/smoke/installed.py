"""What the torch under test has, and which MPI it was built against."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from torchbuild import elf, record
from torchbuild.launch import Job, Setup, post_mortem
from torchbuild.model import Failure, Finding, UsageError, error
from torchbuild.ranks.programs import describe as describe_program
from torchbuild.ranks.programs.check_names import BACKENDS
from torchbuild.ranks.programs.events import Died, Hello, Imported, Installed
from torchbuild.recipes import mpi as mpi_recipe
from torchbuild.smoke import loader

# The first import from a cold network file system is slow.
_IMPORT_SECONDS = 300


@dataclass(frozen=True)
class Torch:
    files: Installed
    version: str = ""
    backends: tuple[str, ...] = ()
    gpus: int = 0

    @property
    def runtime_env(self) -> dict[str, str]:
        """The variables that the source build and the add-on recorded for their jobs."""
        return {**self.files.marker.get("runtime_env", {}), **self.files.addon.get("runtime_env", {})}

    @property
    def has_own_mpi_backend(self) -> bool:
        return "mpi" in self.backends and not self.files.addon

    def mpi_library(self) -> str:
        """The file that it was linked against, or only its soname if no run path says more."""
        if recorded := self.files.addon.get("mpi_library") or self.files.marker.get("mpi_library"):
            return str(recorded)
        for library in sorted(Path(self.files.folder, "lib").glob("libtorch_cpu.so*")):
            linked = elf.read(library.resolve())
            for soname in filter(re.compile(mpi_recipe.recipe().libraries.main).fullmatch, linked.needed):
                return str(elf.first_in(linked.run_path, soname) or soname)
        return ""


def describe(alone: Setup, *, imports: bool = True) -> Torch:
    """Ask in the one process that `alone` starts. Unless it `imports` torch, only `files` is filled in."""
    job = replace(alone, timeout=max(alone.timeout, _IMPORT_SECONDS)).run(
        describe_program.__name__,
        marker_name=record.MARKER,
        addon_record=str(record.folder("") / record.ADDON_RECORD),
        backends=BACKENDS if imports else (),
    )
    files, imported = next(iter(job.events_of(Installed)), None), next(iter(job.events_of(Imported)), None)
    if not job.events_of(Hello):
        cause = f"{alone.python} is not Python 3.9 or later: given a Python program, it {job.ending.outcome}"
        said = post_mortem.best_error_line(job.other_lines)
        raise UsageError(f"{cause}: {said}" if said else f"{cause}.", "name one with --python EXE", "bad-python")
    if files and not files.folder:
        raise Failure(_no_torch(alone))
    if files and files.unreadable:
        raise UsageError(f"{files.unreadable} is damaged.", "run the build again, which writes it anew", "bad-record")
    if not files or (imports and not (imported and job.ending.ok)):
        other = loader.other_libtorch(alone.env, files.folder) if files and not alone.image else []
        raise Failure(_import_failed(alone, job), *other)
    return Torch(files, imported.version, tuple(imported.backends), imported.gpus) if imported else Torch(files)


def addon_faults(torch: Torch, python: str) -> list[Finding]:
    """Errors if this environment should have the add-on's mpi backend, and has not."""
    if torch.files.addon_record and not torch.files.addon:
        cause = "The add-on was built for this environment, and is no longer installed in it."
        forget = f"torchbuild uninstall --addon --python {python}"
        fix = f"torchbuild build --from-record {torch.files.addon_record}; or, if that was meant: {forget}"
        return [error("addon-missing", cause, fix)]
    if torch.files.addon and torch.version and "mpi" not in torch.backends:
        cause = f"The add-on is installed, and yet torch {torch.version} has no mpi backend once it is imported."
        fix = f"unset TORCH_DEVICE_BACKEND_AUTOLOAD, and read what this prints: {python} -c 'import torch'"
        return [error("addon-inactive", cause, fix)]
    return []


def is_same_library(loaded: str, built_against: str) -> bool:
    if "/" in built_against:
        return os.path.realpath(loaded) == os.path.realpath(built_against)
    # A library that only another node has can be judged only by its name.
    return elf.read(Path(loaded)).soname == built_against if Path(loaded).exists() else built_against in loaded


def _no_torch(alone: Setup) -> Finding:
    if alone.image:
        fix = "name the image's Python that has it with --python PATH; without torch: torchbuild doctor --image IMAGE"
        return error("torch-missing", f"The image has no torch in {alone.python}.", fix)
    fix = "name the Python that has it with --python EXE, or build one: torchbuild build"
    return error("torch-missing", f"{alone.python} has no torch.", fix)


def _import_failed(alone: Setup, job: Job) -> Finding:
    death = next(iter(job.events_of(Died)), None)
    ending = replace(job.ending, status=death.code) if death else job.ending
    last_line = next(filter(None, reversed(death.last_lines if death else job.other_lines)), "")
    fix = f"load the modules that it was built with, and try: {alone.python} -c 'import torch'"
    return error("torch-import-failed", f"`import torch` {ending.outcome} in {alone.python}.", fix, last_line)
