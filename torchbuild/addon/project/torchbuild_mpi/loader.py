"""Loads MPI and the compiled backend, or says why they no longer fit."""

import ctypes
import functools
import importlib
import os
import re
import shlex
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from types import ModuleType

import torch

from . import gpu
from .record import BUILT_FOR


class StaleBuildError(RuntimeError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"torchbuild-mpi {cause}\nTo rebuild it, run: {BUILT_FOR['rebuild_command']}")


def mpi_library() -> ctypes.CDLL:
    # Global, because MPI's plug-ins look for its symbols there.
    return ctypes.CDLL(BUILT_FOR["mpi_library"], mode=os.RTLD_GLOBAL)


def is_loaded(name: str) -> bool:
    """Whether this process has loaded a library whose file name starts with `name`."""
    return any(path.name.startswith(name) for path in _loaded_files())


def _loaded_files() -> set[Path]:
    mappings = (line.split(maxsplit=5) for line in Path("/proc/self/maps").read_bytes().splitlines())
    return {Path(os.fsdecode(fields[5])) for fields in mappings if len(fields) == 6}


@functools.cache
def native() -> ModuleType:
    _check_torch()
    mpi = f"{BUILT_FOR['mpi_name']} ({BUILT_FOR['mpi_library']})"
    _check_mpi4py(mpi)
    _load_gpu_transport()
    # Loaded first by its full path, LD_LIBRARY_PATH cannot swap it. That fails if it needs the backend's run path.
    with suppress(OSError):
        mpi_library()
    try:
        module = importlib.import_module("._native", __package__)
        init = ctypes.cast(mpi_library().PMPI_Init, ctypes.c_void_p).value
    except (ImportError, OSError) as error:
        if re.search(r"libstdc\+\+\S*: version", str(error)):
            raise StaleBuildError(
                f"cannot be loaded: {error}\nThat libstdc++ is older than the compiler's. Load the compiler's module, "
                "or in conda: conda update -c conda-forge libstdcxx-ng"
            ) from None
        if "not found (required by" in str(error):
            raise StaleBuildError(
                f"cannot load {mpi}: {error}\nIf Python has loaded an older copy of that library than the MPI's own, "
                f"use the Python of the MPI's environment, or set LD_PRELOAD={shlex.quote(BUILT_FOR['mpi_library'])}"
            ) from None
        raise StaleBuildError(f"was built for {mpi}, and cannot be loaded: {error}") from None
    if module.address_of_init() != init:
        raise StaleBuildError(
            f"was built for {mpi}, but this process had already loaded another MPI. "
            "mpi4py, h5py, torch itself and the backend must all use the same one."
        )
    _switch_off_missing_transport()
    return module


def _check_mpi4py(mpi: str) -> None:
    if "mpi4py.MPI" not in sys.modules:
        return
    loaded = sorted(path for path in _loaded_files() if re.fullmatch(BUILT_FOR["mpi_library_pattern"], path.name))
    if loaded and Path(BUILT_FOR["mpi_library"]).resolve() not in loaded:
        command = BUILT_FOR["rebuild_command"].removesuffix(" --with-mpi4py")
        raise RuntimeError(
            f"mpi4py has loaded another MPI ({loaded[0]}) than the one that torchbuild-mpi was built for, {mpi}.\n"
            f"To build mpi4py for the same one, run: {command} --with-mpi4py"
        )


def _load_gpu_transport() -> None:
    """Cray's GPU transport layer must be loaded before libmpi: https://github.com/JuliaParallel/MPI.jl/issues/716"""
    if BUILT_FOR["gpu_library"]:
        # Not by CDLL, which would demand at once any functions of libmpi that it calls.
        ctypes.CDLL(None).dlopen(os.fsencode(BUILT_FOR["gpu_library"]), os.RTLD_LAZY | os.RTLD_GLOBAL)


def _switch_off_missing_transport() -> None:
    """Cray's MPI_Init aborts if GPU support is on and no transport is loaded. Some sites' modules always set it."""
    transports = BUILT_FOR["gpu_transports"]
    if not transports or any(map(is_loaded, transports.values())):
        return
    for switch in gpu.switches_on(os.environ, BUILT_FOR["gpu_switches"]):
        os.environ[switch] = "0"
        if needed := transports.get(BUILT_FOR["gpu_platform"]):
            warnings.warn(
                f"torchbuild-mpi set {switch}=0, because {BUILT_FOR['gpu_library'] or needed} could not be loaded. "
                "GPU tensors go through the host.",
                stacklevel=1,
            )


def _check_torch() -> None:
    built, found = BUILT_FOR["torch_version"], str(torch.__version__)
    if found != built:
        raise StaleBuildError(f"was built for torch {built}, but torch {found} is installed.")
    if (torch.version.git_version, torch.compiled_with_cxx11_abi()) != (
        BUILT_FOR["torch_commit"],
        BUILT_FOR["cxx11_abi"],
    ):
        raise StaleBuildError(f"was built for another build of torch {built} than the one that is installed.")
