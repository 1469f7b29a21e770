"""What is known of failures: recipes/failures/. docs/diagnose.md describes the keys."""

import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

from torchbuild import recipes

PHASES = ("configure", "compile", "import", "launch", "rendezvous", "runtime", "general")

# A line belongs to the first role that has a pattern for it.
Role = Literal[
    "fact",
    "noise",
    "cause",
    "survivable",
    "answer",
    "hint",
    "symptom",
    "consequence",
    "echo",
    "ending",
    "transport",
    "chatter",
    "exception",
    "error",
    "suspicion",
]
Kind = Literal["source", "symbol", "missing", "transport", "crash", "exception"]


@dataclass(frozen=True, eq=False)
class Signature:
    match: str
    """One regular expression a line, the one that gives the best evidence first."""
    examples: str
    role: Role = "cause"
    cause: str = ""
    fix: str = ""
    source: str = ""
    likely: bool = False
    vague: bool = False
    """It says that something failed, and not why."""
    kind: Kind | None = None
    """The reasoning that may find a closer cause and fix."""
    needs: tuple[str, ...] = ()
    """It counts only if one of these was seen too."""
    unless: tuple[str, ...] = ()
    explains: tuple[str, ...] = ()
    """These become its echoes."""
    leads_to: tuple[str, ...] = ()
    """A hint is the cause when one of these follows it."""
    repeated: bool = False
    """It counts only if two lines that differ in nothing but numbers show it."""
    has_fallback: bool = False
    """The library may go on by a slower way, so it is only a note if the job shows progress."""
    id: str = ""
    phase: str = ""


@dataclass(frozen=True)
class Owner:
    """Whose code a path is: a project, or the code for one kind of processor."""

    name: str
    match: str
    fix: str
    is_toolchain: bool = False


@dataclass(frozen=True)
class Library:
    name: str
    symbols: str
    files: str
    """Its libraries, headers and CMake packages."""
    fix: str


@dataclass(frozen=True)
class Case:
    match: str
    cause: str
    fix: str


@dataclass(frozen=True)
class Layer:
    name: str
    match: str
    fix: str
    debug: str
    selectors: str
    """The settings that choose its devices and transports."""
    in_container: str
    libraries: str = ""
    """How the names of its files begin, in a backtrace."""
    cases: tuple[Case, ...] = ()
    has_providers: bool = False
    """It runs on one of libfabric's."""
    has_boxes: bool = False
    """Its messages in Open MPI's frame are looked up in `Transports.boxes`."""


@dataclass(frozen=True)
class Sources:
    extension: Owner
    """Has a file that no project has, if the log matches."""
    projects: tuple[Owner, ...]
    processors: tuple[Owner, ...]
    libraries: tuple[Library, ...]
    origins: tuple[Case, ...]
    """Where an exception was raised, matched against its last frame, as "FILE in FUNCTION", and its own line."""

    def library_of(self, symbol: str = "", file: str = "") -> Library | None:
        known = (each for each in self.libraries if re.match(each.symbols, symbol) or re.match(each.files, file))
        return next(known, None)


@dataclass(frozen=True)
class Transports:
    layers: tuple[Layer, ...]
    cases: tuple[Case, ...]
    """For any layer."""
    boxes: tuple[Case, ...]
    """For a message in Open MPI's frame."""


@dataclass(frozen=True)
class Labels:
    """How logs state facts. Each value is one regular expression a line."""

    rank: str
    rank_in_file_name: str
    host: str
    versions: dict[str, str]
    container: str
    progress: str
    command: str
    reported_setting: str
    interface: str


@cache
def signatures() -> dict[str, Signature]:
    return {
        name: replace(signature, id=name, phase=phase)
        for phase in PHASES
        for name, signature in recipes.read(dict[str, Signature], f"failures/{phase}").items()
    }


@cache
def sources() -> Sources:
    return recipes.read(Sources, "failures/sources")


@cache
def transports() -> Transports:
    return recipes.read(Transports, "failures/transports")


@cache
def labels() -> Labels:
    return recipes.read(Labels, "failures/labels")
