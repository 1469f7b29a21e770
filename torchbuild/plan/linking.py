"""Run paths, so that the wheel finds its own libraries and its MPI with no LD_LIBRARY_PATH."""

import posixpath
import re
import shlex
from collections.abc import Iterable
from pathlib import PurePosixPath

from torchbuild.model import Compiler, Mpi
from torchbuild.model.values import is_system_library_dir, version_key
from torchbuild.plan.draft import Draft


def arrange(draft: Draft, mpi: Mpi | None, compiler: Compiler | None, *, own_libraries: bool = True) -> None:
    folders = [folder for folder in dict.fromkeys(draft.run_path) if folder and not is_system_library_dir(folder)]
    inherited = draft.wish("LDFLAGS")
    if mpi:
        folders = _ahead_of_other_mpis(folders, mpi, draft.site.mpi, compiler, inherited)
    if own_libraries:
        folders[:0] = ["$ORIGIN", "$ORIGIN/../lib"]
    flags = [f"-Wl,-rpath,{folder}" for folder in folders]
    reason = "run paths, so that no LD_LIBRARY_PATH is needed; as flags, since some trees empty CMake's own setting"
    # glibc 2.41 refuses to load a library that asks for an executable stack.
    flags.append("-Wl,-z,noexecstack")
    if draft.gpu_transport:
        # CMake puts these flags before the libraries, and the transport must be loaded before the MPI.
        flags += ["-Wl,--no-as-needed", draft.gpu_transport]
    if compiler and _takes_mold(draft, compiler) and "-fuse-ld" not in inherited:
        flags.insert(0, "-fuse-ld=mold")
        reason += "; mold links fastest"
    # The user's flags come last: a conda environment's run path must not precede the MPI's.
    line = f"{shlex.join(flags)} {inherited}".strip()
    draft.cache(reason, **{f"CMAKE_{kind}_LINKER_FLAGS": line for kind in ("SHARED", "MODULE", "EXE")})


def _ahead_of_other_mpis(
    folders: list[str], mpi: Mpi, mpis: Iterable[Mpi], compiler: Compiler | None, ldflags: str
) -> list[str]:
    """Name even a system folder, if the loader would first meet another MPI, whose library may have the same name."""
    own, others = posixpath.dirname(mpi.library), {posixpath.dirname(each.library) for each in mpis if each != mpi}
    searched = {*folders, *re.findall(r"-rpath[,=]([^\s,]+)", ldflags)}
    runtime = compiler.runtime_dir if compiler and compiler.runtime_dir in folders else ""
    # conda's compilers add their environment's lib to every run path.
    searched.update(map(str, PurePosixPath(runtime).parents))
    if own in folders or others.isdisjoint(searched):
        return folders
    # The system's folder has a libstdc++ too, which may be too old for this compiler.
    first = [runtime, own] if runtime and runtime not in others else [own]
    return list(dict.fromkeys([*first, *folders]))


def _takes_mold(draft: Draft, compiler: Compiler) -> bool:
    """Only where it has been seen to link PyTorch. Arm's linker script needs GNU ld."""
    is_recent = compiler.family == "clang" or version_key(compiler.version) >= (12, 1)
    return "mold" in draft.site.tools and draft.request.profile == "quick" and is_recent and not draft.is_on("USE_CUDA")
