"""Judge what each rank saw of its own node."""

from torchbuild.doctor.outcome import Outcome, by_host, judged, skipped
from torchbuild.launch.post_mortem import hosts_of
from torchbuild.model import error, warning
from torchbuild.ranks.programs.events import Flock, Gpus, Library, Limits

_MIB = 2**20
# Twice the 64 MiB that containers get by default, which a DataLoader or NCCL soon fills.
_LEAST_SHM = 128 * _MIB
_LEAST_LOCKED = 1024 * _MIB


def flock(events: list[Flock], folders: list[str], master: str) -> Outcome:
    """The first folder is the working one, which nobody promised to be writable. `master` reaches rank 0."""
    findings, details, is_tested = [], [], False
    for index, folder in enumerate(folders):
        here = [event for event in events if event.folder == index]
        if refused := [event for event in here if event.failed == "flock"]:
            cause = f"flock does not work in {folder} on {hosts_of(refused)}, so a file:// rendezvous fails there."
            line = f'dist.init_process_group(backend, init_method="tcp://{master}:29500", rank=rank, world_size=size)'
            fix = f"use the mpi backend, which needs no rendezvous, or TCP to rank 0's node:\n{line}"
            findings.append(error("no-flock", cause, fix, f"flock: {refused[0].problem}"))
        if closed := [event for event in here if event.failed == "write"]:
            cause = f"No file can be made in {folder} on {hosts_of(closed)}: {closed[0].problem}."
            fix = "work in a folder that every node mounts and that you can write to"
            severity = error if index else warning
            findings.append(severity("folder-not-writable", cause, fix))
        details.append(f"{'fails' if refused else 'cannot be tried' if closed else 'works'} in {folder}")
        is_tested |= bool(refused or not closed or index)
    outcome = judged if is_tested else skipped
    return outcome("flock", "; ".join(details), *findings)


def shared_memory(events: list[Limits]) -> Outcome:
    least = _size(min(event.shm_free for event in events))
    if not (small := [event for event in events if event.shm_free < _LEAST_SHM]):
        return judged("shm", f"{least} free in /dev/shm")
    cause = (
        f"/dev/shm has only {least} free on {hosts_of(small)}. "
        "MPI, NCCL and DataLoader workers die with a bus error when it is full."
    )
    fix = "in a container, give --shm-size=8g or --ipc=host; else clear /dev/shm, or ask the site's staff to enlarge it"
    return judged("shm", f"{least} free in /dev/shm", error("small-shm", cause, fix))


def locked_memory(events: list[Limits]) -> Outcome:
    limited = [(event, event.locked) for event in events if event.locked is not None]
    if not limited:
        return judged("memlock", "unlimited")
    least = _size(min(limit for _, limit in limited))
    if not (low := [event for event, limit in limited if event.has_rdma and limit < _LEAST_LOCKED]):
        has_rdma = any(event.has_rdma for event, _ in limited)
        return judged("memlock", least if has_rdma else f"{least}, and no RDMA device needs more")
    cause = f"Ranks on {hosts_of(low)} may lock only {least}, too little for their RDMA network."
    fix = "ulimit -l unlimited before the launcher; with srun, --propagate=NONE; in Docker, --ulimit memlock=-1"
    return judged("memlock", least, error("low-memlock", cause, fix))


def gpus(events: list[Gpus]) -> Outcome:
    if not any(event.count for event in events):
        return skipped("gpus", "no rank sees a GPU")
    detail = "each rank sees " + "; ".join(by_host(events, lambda event: str(event.count)))
    if without := [event for event in events if not event.count]:
        cause = f"Ranks on {hosts_of(without)} see no GPU, and others do."
        fix = "ask for GPUs on every node (--gpus-per-node), and check nvidia-smi there"
        return judged("gpus", detail, error("gpus-missing", cause, fix))
    if (distinct := len({event.own for event in events})) < len(events):
        cause = (
            f"{len(events)} ranks share {distinct} {'GPUs' if distinct > 1 else 'GPU'}. NCCL needs one for each rank."
        )
        return judged("gpus", detail, warning("gpus-shared", cause, "start fewer ranks, or ask for more GPUs"))
    return judged("gpus", detail)


def driver(events: list[Gpus]) -> Outcome:
    if not any(event.driver for event in events):
        return skipped("driver", "no node has a GPU driver")
    versions = by_host(events, lambda event: event.driver or "none")
    if len(versions) == 1:
        return judged("driver", versions[0])
    cause = f"The nodes differ in their GPU driver: {'; '.join(versions)}."
    fix = "use a torch whose CUDA or ROCm the oldest one runs, or keep to nodes of one kind"
    return judged("driver", "; ".join(versions), warning("drivers-differ", cause, fix))


def mpi_library(events: list[Library], library: str) -> Outcome:
    kinds = by_host(events, lambda event: event.identity)
    detail = "; ".join(kinds)
    if broken := [event for event in events if event.problem]:
        cause = f"{library} does not load on {hosts_of(broken)}."
        fix = "load its modules inside the job, or choose an MPI that the compute nodes have: --mpi"
        return judged("mpi_library", detail, error("mpi-does-not-load", cause, fix, broken[0].problem))
    if len(kinds) == 1:
        return judged("mpi_library", detail)
    cause = f"{library} differs between the nodes: {detail}."
    fix = "use an MPI from a shared file system, or keep to nodes of one kind, and tell the site's staff"
    return judged("mpi_library", detail, error("mpi-differs", cause, fix))


def _size(size: int) -> str:
    return f"{size / 2**30:.1f} GiB" if size >= 2**30 else f"{size / _MIB:.4g} MiB"
