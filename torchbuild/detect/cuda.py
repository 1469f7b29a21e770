"""CUDA toolkits in each of their layouts, and what each lacks."""

import os
import re
from dataclasses import replace
from pathlib import Path

from torchbuild import elf
from torchbuild.detect.machine import Machine, ProbeFailed, absolute, distinct, library_dirs, matching
from torchbuild.model import Cuda
from torchbuild.model.values import series, version_key
from torchbuild.recipes import cuda as cuda_recipe


def find(machine: Machine, requested: str | None = None) -> tuple[Cuda, ...]:
    search = cuda_recipe.recipe().search
    prefixes = [Path(requested)] if requested and "/" in requested else []
    prefixes += machine.named_by(search.prefix_variables)
    if nvcc := machine.which("nvcc"):
        prefixes += machine.attempt(nvcc, lambda: [_toolkit_of(machine, absolute(nvcc))], [])
    prefixes += [path for root in machine.named_by(["NVHPC_ROOT"]) for path in matching("cuda/[0-9]*", under=root)]
    prefixes += machine.python_prefixes
    if machine.python and machine.python.site_packages:
        prefixes += matching("nvidia/cu[0-9]*", under=machine.python.site_packages)
    prefixes += matching(*search.usual_prefixes)
    with_nvcc = distinct((prefix for prefix in prefixes if elf.is_file(prefix / "bin/nvcc")), key=os.path.realpath)
    toolkits = machine.probe_each(lambda prefix: _probe(machine, prefix), with_nvcc)
    return tuple(
        replace(toolkit, aliases=_aliases(toolkit.prefix, prefixes))
        for toolkit in distinct(toolkits, key=lambda toolkit: os.path.realpath(toolkit.include_dirs[0]))
    )


def _aliases(prefix: str, candidates: list[Path]) -> tuple[str, ...]:
    same = {str(path) for path in candidates if os.path.realpath(path) == os.path.realpath(prefix)}
    return tuple(sorted(same - {prefix}))


def _toolkit_of(machine: Machine, nvcc: Path) -> Path:
    """The nvcc on PATH may be a script or a link far from its toolkit."""
    if _include_dirs(nvcc.parent.parent):
        return nvcc.parent.parent
    steps = machine.ask("sh", "-c", '"$0" --dryrun -E -x cu /dev/null 2>&1', nvcc)
    if here := re.search(r"^#\$ _HERE_=(.+)", steps, re.M):
        return absolute(here[1]).parent
    raise ProbeFailed("it does not say where its toolkit is")


def _include_dirs(prefix: Path) -> list[Path]:
    return [header.parent for header in matching("include/cuda.h", "targets/*-linux/include/cuda.h", under=prefix)][:1]


def _probe(machine: Machine, prefix: Path) -> Cuda:
    nvcc = prefix / "bin/nvcc"
    release = re.search(r"release (\d+\.\d+)", machine.ask(nvcc, "--version"))
    include_dirs = _include_dirs(prefix)
    if not release or not include_dirs:
        raise ProbeFailed("cuda.h is missing" if release else "nvcc does not give its version")
    version = release[1]
    folders = library_dirs(include_dirs[0].parent)
    # The HPC SDK keeps cuBLAS and its kin in a tree beside the toolkit.
    beside = (f"../../math_libs/{series(version)}", "../math_libs", "../../math_libs")
    maths = [absolute(path) for path in matching(*beside, under=prefix)][:1]
    for root in maths:
        include_dirs += matching("include", under=root)
        folders += library_dirs(root)
    folders = list(distinct(folders, key=os.path.realpath))
    linkable = [*folders, *(folder / "stubs" for folder in folders), *library_dirs(Path("/usr"))]
    missing = [
        "the driver's stub library" if name == "cuda" else name
        for name, header in cuda_recipe.recipe().parts.items()
        if not (
            elf.first_in(include_dirs, header)
            and elf.first_in(linkable if name == "cuda" else folders, f"lib{name}.so")
        )
    ]
    host_config = elf.first_in(include_dirs, "crt/host_config.h")
    limits = host_config.read_text(errors="replace") if host_config else ""
    gcc = re.search(r"#if __GNUC__ > (\d+)", limits)
    clang = re.search(r"__clang_major__ >= (\d+)", limits)
    return Cuda(
        version=version,
        prefix=str(prefix),
        layout=_layout(prefix, has_maths_tree=bool(maths)),
        nvcc=str(nvcc),
        include_dirs=tuple(map(str, include_dirs)),
        library_dirs=tuple(map(str, folders)),
        missing=tuple(missing),
        architectures=_architectures(machine, nvcc) if version_key(version) >= (11, 1) else (),
        max_gcc=int(gcc[1]) if gcc else None,
        max_clang=int(clang[1]) - 1 if clang else None,
        patched_for_glibc=_is_patched(include_dirs, version),
    )


def _is_patched(include_dirs: list[Path], version: str) -> bool:
    """NVIDIA's own header has the function that clashes last with no exception specification."""
    header = elf.first_in(include_dirs, "crt/math_functions.h")
    function = "rsqrt" if version_key(version) >= (13,) else "sinpi"
    text = header.read_text(errors="replace") if header else ""
    return bool(text) and not re.search(rf"^extern .* {function}\(double x\);", text, re.M)


def _architectures(machine: Machine, nvcc: Path) -> tuple[str, ...]:
    listed = re.findall(r"compute_(\d+)(\d)\b", machine.ask(nvcc, "--list-gpu-arch"))
    return tuple(sorted({f"{major}.{minor}" for major, minor in listed}, key=version_key))


def _layout(prefix: Path, *, has_maths_tree: bool) -> str:
    if has_maths_tree:
        return "hpc-sdk"
    if (prefix / "conda-meta").is_dir():
        return "conda"
    if prefix.match("nvidia/cu[0-9]*"):
        return "pip"
    return "debian" if (prefix / "lib/nvidia-cuda-toolkit").is_dir() else "nvidia"
