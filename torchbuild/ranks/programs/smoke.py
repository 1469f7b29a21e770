"""One rank of a smoke test. It says when each check starts and ends, and the caller judges."""

from __future__ import annotations

import os
import re
import traceback
from collections.abc import Callable

import torch
import torch.distributed as dist

from . import bench, check_names, events, loaded, store
from .checks import Checks, Unsupported, WrongValues
from .rendezvous import Rendezvous

# Upstream's MPI backend looks types and operations up in a std::map, and lets its exception through.
_SAYS_IT_LACKS = re.compile(
    r"(?i)not (yet |currently )?(support|implement)|unsupported|no support|invalid scalar type|cannot use reduceop"
    r"|map::at|no backend type associated"
)


class Rank:
    def __init__(self, backend: str, device: str, size: int, rendezvous: Rendezvous, is_local: bool) -> None:
        self.backend, self.size, self.rendezvous, self.is_local = backend, size, rendezvous, is_local
        self.device = torch.device(device)

    def init(self) -> None:
        if self.device.type == "cuda":
            if not torch.cuda.device_count():
                raise RuntimeError("this rank sees no GPU")
            self.device = torch.device("cuda", events.local_rank() % torch.cuda.device_count())
            torch.cuda.set_device(self.device)
        options = {}
        if self.backend != "mpi":
            shared = store.open_store(self.backend, self.size, self.rendezvous, self.is_local)
            options = {"store": shared, "rank": events.rank(), "world_size": self.size}
        events.emit(events.Started(check="init", call="init_process_group"))
        dist.init_process_group(self.backend, **options)

    def world_size(self) -> None:
        if dist.get_world_size() != self.size:
            raise AssertionError(f"the world has size {dist.get_world_size()}, not {self.size}")

    def named(self, name: str) -> Callable[[], str | None]:
        own: dict[str, Callable[[], str | None]] = {
            "init": self.init,
            "mpi_library": loaded.mpi_library,
            "world_size": self.world_size,
            "bench": lambda: bench.main(self.device),
        }
        return own.get(name) or Checks(self.backend, self.device).named(name)


def attempt(name: str, check: Callable[[], str | None]) -> str:
    events.emit(events.Started(name))
    end = events.Ended(name)
    try:
        end.detail = check() or ""
    except Unsupported as reason:
        end.status, end.detail = "unsupported", str(reason)
    except AssertionError as problem:
        end.status, end.detail, end.has_wrong_values = "fail", str(problem), isinstance(problem, WrongValues)
    except Exception as problem:
        end.status, end.detail = "fail", f"{type(problem).__name__}: {problem}"
        says_it_lacks = isinstance(problem, NotImplementedError) or _SAYS_IT_LACKS.search(end.detail)
        if name in check_names.OPTIONAL and says_it_lacks:
            end.status, end.detail = "unsupported", end.detail.partition("\n")[0]
        else:
            traceback.print_exc()
    end.detail = end.detail[:600]
    events.emit(end)
    return end.status


def main(
    backend: str, device: str, size: int, rendezvous: str, is_local: bool, with_bench: bool, lacking: dict[str, str]
) -> None:
    torch.set_num_threads(1)
    if backend == "nccl":  # only its log tells which transport it chose
        os.environ["NCCL_DEBUG"] = "INFO"
        os.environ.pop("NCCL_DEBUG_FILE", None)
        os.environ.pop("NCCL_DEBUG_SUBSYS", None)
    rank = Rank(backend, device, size, Rendezvous(rendezvous), is_local)
    *checks, last = check_names.checks(backend, with_bench)
    for name in checks:
        if name in lacking:
            events.emit(events.Ended(name, status="unsupported", detail=lacking[name]))
            continue
        status = attempt(name, rank.named(name))
        if status == "fail":
            os._exit(1)  # the peers may be inside a call, and MPI_Finalize would wait for them
        if (name, status) == ("all_reduce", "unsupported"):
            break
    events.emit(events.Started(check=last))
    if backend == "mpi":
        # PyTorch's worker thread may still hold the last tensor, and aborts if it lets go while Python exits.
        dist.barrier()
    dist.destroy_process_group()
