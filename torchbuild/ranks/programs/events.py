"""What ranks report. Each event is one line of JSON, with the rank and its host."""

from __future__ import annotations

import json
import os
import re
import socket
import zlib
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, TypeVar

MARK = "@torchbuild "
RANK = "TORCHBUILD_RANK"
LOCAL_RANK = "TORCHBUILD_LOCAL_RANK"

E = TypeVar("E", bound="RankEvent")


def rank() -> int:
    return int(os.environ[RANK])


def local_rank() -> int:
    return int(os.environ[LOCAL_RANK])


def encode(event: RankEvent) -> dict[str, Any]:
    return {**vars(event), "event": event.kind, "rank": rank(), "host": socket.gethostname()}


def decode(kind: type[E], encoded: dict[str, Any]) -> E:
    event = kind(**{name: value for name, value in encoded.items() if name not in ("event", "rank", "host")})
    event.rank, event.host = encoded["rank"], encoded["host"]
    return event


def emit(event: RankEvent, stream: int = 1) -> None:
    """Twice and with a checksum, since a busy launcher cuts a line anywhere, and puts another rank's output there."""
    fields = {**encode(event), "id": os.urandom(8).hex()}
    line = f"\n{MARK}{json.dumps({'checksum': _checksum(fields), **fields})}\n"
    os.write(stream, (line + line).encode())


def parse(text: str) -> dict[str, Any] | None:
    """The event that follows the mark, unless it was cut."""
    try:
        fields = json.loads(text)
    except ValueError:
        return None
    if not isinstance(fields, dict) or "event" not in fields:
        return None
    # Other programs' lines may have neither key. Ours begin with one and end with the other, so no cut loses both.
    if "checksum" not in fields and "id" not in fields:
        return fields
    return fields if fields.pop("checksum", None) == _checksum(fields) else None


def is_part_of_event(line: str) -> bool:
    return MARK in line or bool(re.search(r'"id": "[0-9a-f]{16}"\}\s*$', line))


def _checksum(fields: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(fields).encode())


@dataclass
class RankEvent:
    kind: ClassVar[str]
    rank: int = field(default=0, init=False)
    host: str = field(default="", init=False)


# Of every program.


@dataclass
class Hello(RankEvent):
    kind = "hello"
    variables: dict[str, str]
    """For "rank" and "local_rank", the launcher's variable that held it, or ""."""


@dataclass
class Started(RankEvent):
    """A check begins, or a call that may never return."""

    kind = "start"
    check: str = ""
    call: str = ""


@dataclass
class Ended(RankEvent):
    kind = "end"
    check: str = ""
    call: str = ""
    status: Literal["pass", "fail", "unsupported"] = "pass"
    detail: str = ""
    has_wrong_values: bool = False


@dataclass
class Died(RankEvent):
    kind = "died"
    code: int
    """The exit status, or minus the signal."""
    last_lines: list[str]


@dataclass
class FolderUnusable(RankEvent):
    kind = "no-meeting"
    folder: str


# Of a torch.


@dataclass
class Installed(RankEvent):
    """What a Python's files say, without importing torch."""

    kind = "installed"
    folder: str
    """torch's. Empty if there is none."""
    gpu_platform: Literal["cuda", "rocm"] | None = None
    marker: dict[str, Any] = field(default_factory=dict)
    """What `build` left in torch's dist-info folder."""
    addon: dict[str, Any] = field(default_factory=dict)
    """What the add-on was built for, and its marker. Empty if it is not installed."""
    addon_record: str = ""
    """The record of an add-on build in this environment, if there is one."""
    unreadable: str = ""
    """A file of ours that is damaged."""


@dataclass
class Imported(RankEvent):
    kind = "imported"
    version: str
    backends: list[str]
    gpus: int


@dataclass
class Loaded(RankEvent):
    kind = "loaded"
    library: str


@dataclass
class Address(RankEvent):
    kind = "address"
    of_name: str
    interfaces: list[str]
    chosen: str


@dataclass
class Store(RankEvent):
    kind = "store"
    address: str


@dataclass
class StoreUnreachable(RankEvent):
    kind = "unreachable"
    address: str
    problem: str


@dataclass
class NoLibuv(RankEvent):
    kind = "no-libuv"


@dataclass
class Timed(RankEvent):
    kind = "timing"
    bytes: int
    seconds: float


# Of MPI.


@dataclass
class MpiFound(RankEvent):
    kind = "mpi"
    library: str
    says: str


@dataclass
class Joined(RankEvent):
    kind = "world"
    size: int
    thread_level: str
    is_right: bool


@dataclass
class Traffic(RankEvent):
    """How the data of one all_reduce reached this rank from other nodes."""

    kind = "traffic"
    tcp_bytes: dict[str, int]
    """By interface."""
    open_devices: list[str]
    """The fast networks' device files that this process holds."""
    fast_devices: list[str]
    """The node's adapters for a fast network."""


# Of a node.


@dataclass
class Gpus(RankEvent):
    kind = "gpus"
    count: int
    own: str
    """Tells the GPU that this rank would take from every other in the job."""
    driver: str = ""


@dataclass
class Flock(RankEvent):
    kind = "flock"
    folder: int
    failed: Literal["", "write", "flock"] = ""
    problem: str = ""


@dataclass
class HostName(RankEvent):
    kind = "name"
    address: str


@dataclass
class Limits(RankEvent):
    kind = "limits"
    shm_free: int
    locked: int | None
    has_rdma: bool


@dataclass
class Library(RankEvent):
    kind = "library"
    identity: str = "none"
    problem: str = ""


@dataclass
class Interfaces(RankEvent):
    kind = "interfaces"
    addresses: dict[str, str]
    named: str
    """The one that the host's name leads to."""


@dataclass
class Reached(RankEvent):
    kind = "reached"
    peer: str
    through: list[str]


# Of the user's script. These travel as files, since standard output is the script's.


@dataclass
class Arrived(RankEvent):
    """A rank waits for its place."""

    kind = "arrived"
    cores: list[list[int]]
    """The hardware threads of each core that it may use. Neighbours are in one socket."""
    near_gpus: list[list[int]]
    """For each GPU that it sees, the hardware threads that are nearest."""
    address: str
    interface: str = ""
    """That of `address`, if the host's name does not lead there."""
    free_port: int = 0
