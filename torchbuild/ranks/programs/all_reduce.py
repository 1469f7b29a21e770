"""The smallest MPI job, through ctypes, so that it needs neither torch nor a compiler."""

from __future__ import annotations

import ctypes
import os
import time
from array import array
from ctypes import byref, c_int
from typing import Any

from . import events, traffic

THREAD_LEVELS = ("single", "funneled", "serialized", "multiple")
_COUNT, _PERIOD = traffic.VALUES, 251
_OPEN_MPI_HANDLES = ("ompi_mpi_comm_world", "ompi_mpi_int", "ompi_mpi_op_sum")
_MPICH_HANDLES = (0x44000000, 0x4C000405, 0x58000003)
_MPICH_IN_PLACE, _MPICH_FLOAT16 = ctypes.c_void_p(-1), c_int(0x4C000246)


def load(library: str) -> ctypes.CDLL:
    return ctypes.CDLL(library, os.RTLD_GLOBAL)  # MPI's plug-ins look for its symbols there


def version_text(library: str) -> str:
    text = ctypes.create_string_buffer(65536)
    load(library).MPI_Get_library_version(text, byref(c_int()))
    return text.value.decode(errors="replace")


def handles(mpi: ctypes.CDLL) -> list[Any]:
    """MPI_COMM_WORLD, MPI_INT and MPI_SUM. Every MPI has the ABI of one of these two."""
    if hasattr(mpi, _OPEN_MPI_HANDLES[0]):
        return [byref(c_int.in_dll(mpi, name)) for name in _OPEN_MPI_HANDLES]
    return [c_int(handle) for handle in _MPICH_HANDLES]


def ramp(first: int, step: int) -> ctypes.Array[c_int]:
    """Numbers that rise from `first`, and begin again after a prime count, so that a shifted copy differs."""
    period = array("i", range(first, first + _PERIOD * step, step))
    return (c_int * _COUNT).from_buffer_copy(period * (_COUNT // _PERIOD + 1))


def main(library: str, variables: dict[str, str], with_float16: bool = False) -> None:
    os.environ.update(variables)
    mpi = load(library)
    world, integer, add = handles(mpi)

    def call(name: str, *arguments: Any) -> None:
        events.emit(events.Started(call=name))
        if code := getattr(mpi, name)(*arguments):
            raise SystemExit(f"{name} failed with error {code}")

    level, rank, size = c_int(), c_int(), c_int()
    call("MPI_Init_thread", None, None, THREAD_LEVELS.index("multiple"), byref(level))
    call("MPI_Comm_rank", world, byref(rank))
    call("MPI_Comm_size", world, byref(size))
    mine, total = ramp(rank.value, 1), (c_int * _COUNT)()
    with traffic.reported():
        call("MPI_Allreduce", mine, total, _COUNT, integer, add, world)
    is_right = bytes(total) == bytes(ramp(sum(range(size.value)), size.value))
    events.emit(events.Joined(size=size.value, thread_level=THREAD_LEVELS[level.value], is_right=is_right))
    if with_float16 and not hasattr(mpi, _OPEN_MPI_HANDLES[0]):
        events.emit(events.Started(check="float16"))
        call("MPI_Allreduce", _MPICH_IN_PLACE, (ctypes.c_uint16 * _PERIOD)(), _PERIOD, _MPICH_FLOAT16, add, world)
        events.emit(events.Ended(check="float16"))
    # MPICH over UCX's TCP can hang if one rank finalizes while another is still in its last call.
    time.sleep(0.1)
    call("MPI_Finalize")
    events.emit(events.Ended(call="MPI_Finalize"))
