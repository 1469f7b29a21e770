"""What ninja knows of a build folder: what is left to do, what each object included, and how long each step took."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torchbuild import process

STATUS = re.compile(r"\[(\d+)/(\d+)\] ")
_LOG_ROW = re.compile(r"([0-9]{1,15})\t([0-9]{1,15})\t([^\t]*)\t([^\t]+)\t([^\t]+)")


@dataclass(frozen=True)
class Step:
    output: str
    started: float
    ended: float
    """Both in seconds from the start of that run of ninja."""
    written: str
    """With the rest, it tells this step from an earlier one that made the same file."""
    command_hash: str = field(default="", compare=False)

    @property
    def seconds(self) -> float:
        return self.ended - self.started


def logged_steps(build_dir: Path) -> list[Step]:
    log = build_dir / ".ninja_log"
    # The first line is a comment, and a killed ninja can leave half of one.
    rows = map(_LOG_ROW.fullmatch, log.read_text(errors="replace").split("\n")) if log.exists() else ()
    return [Step(row[4], int(row[1]) / 1000, int(row[2]) / 1000, row[3], row[5]) for row in rows if row]


def output_of(line: str) -> str:
    """The file that a status line is about, as in "[3/9] Building CXX object a.o". Empty for other lines."""
    return line.rpartition(" ")[2] if STATUS.match(line) else ""


def to_do(file: Path, env: Mapping[str, str], targets: Sequence[str] = ()) -> set[str]:
    """The outputs of the steps that a run would take."""
    lines: list[str] = []
    process.stream(["ninja", "-C", file.parent, "-f", file.name, "-n", *targets], lines.append, env=env)
    return set(filter(None, map(output_of, lines)))


def compiled_with(headers: Collection[str], build_dir: Path, env: Mapping[str, str]) -> set[Path] | None:
    """The objects that included a header of one of these names; None if ninja cannot say."""
    objects: set[Path] = set()
    current = ""

    def on_line(line: str) -> None:
        nonlocal current
        if ": #deps " in line:
            current = line.partition(": #deps ")[0]
        elif line.rpartition("/")[2] in headers:
            objects.add(build_dir / current)

    if headers and not process.stream(["ninja", "-C", build_dir, "-t", "deps"], on_line, env=env).ok:
        return None
    return objects
