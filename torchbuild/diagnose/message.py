"""Where a message of several lines begins and ends."""

import re
from collections.abc import Sequence
from itertools import takewhile

_RULE = re.compile(r"-{60,}$")
_OPEN_MPI_RULE = re.compile(r"(?<!-)-{74}$")
_MOST_LINES_AFTER_BOX = 3
# What follows a box's closing rule is rarely prose, which tells it from the opening one.
_SENTENCE = re.compile(r"[A-Za-z]+[:!]? +[A-Za-z(]")
_CMAKE_HEADING = re.compile(r"CMake (Error|Warning)\b")
_ASSEMBLER_HEADING = ": Assembler messages:"
_NOT_ENROOTS_ERROR = re.compile(r"\[INFO\]|start container")
# A first line, and what each further line of that message looks like.
_CONTINUED = (
    (re.compile(r"error stack:$|Fatal error in \w+:$"), re.compile(r"\w ?\(\d+\)\.*:( |$)|error stack:$")),
    (re.compile(r"NCCL error|nccl\w+Error: "), re.compile(r"nccl\w+Error: |ncclInvalid\w+: |Last error:")),
    (re.compile(r"(lld|mold): error: "), re.compile(r">>> ")),
    (re.compile(r"error: pyxis: .*failed"), re.compile(r"error: pyxis:\s")),
    (re.compile(r"undefined reference to symbol"), re.compile(r"DSO missing|is defined in DSO")),
    (re.compile(r"sbatch: error: "), re.compile(r"sbatch: error: ")),
    (re.compile(_ASSEMBLER_HEADING), re.compile(r":\d+:( |$)|\b(Error|Info): ")),
    # As mail and web forms wrap them.
    (re.compile(r"_ERROR_LOG: (?!.* at line \d)"), re.compile(r"^(?!.*_ERROR_LOG).*\bat line\b")),
    (re.compile(r"undefined symbol:$"), re.compile(r"\w, version \S+$|\b_Z\w+$")),
)


def extent(before: Sequence[str], line: str, after: Sequence[str]) -> tuple[int, int]:
    """How many of the lines before `line`, and how many after it, belong to its message."""
    lines, here = [*before, line, *after], len(before)
    for start in range(here + 1):
        end = start + _further_lines(lines, start)
        if end > start and end >= here:
            return here - start, end - here
    return 0, 0


def best_line_index(lines: Sequence[str]) -> int:
    """Which line of a message says most: the first after a heading, or the last of a stack of errors."""
    if _CMAKE_HEADING.search(lines[0]) and lines[0].endswith(":"):
        return min(1, len(lines) - 1)
    if any("pyxis: printing" in line for line in lines[:-1]):
        heading = next(index for index, line in enumerate(lines) if "pyxis: printing" in line)
        quoted = range(heading + 1, len(lines))
        return next((index for index in quoted if not _NOT_ENROOTS_ERROR.search(lines[index])), max(0, heading - 1))
    if lines[0].endswith(_ASSEMBLER_HEADING):
        return next((index for index, line in enumerate(lines) if "Error: " in line), 0)
    if returned := next((index for index, line in enumerate(lines) if "--> Returned" in line), 0):
        return returned - 1  # the step of Open MPI's start that failed
    is_stack = any(line.endswith(("error stack:", "Last error:")) for line in lines[:-1])
    return len(lines) - 1 if is_stack else 0


def closing_box(lines: Sequence[str]) -> slice | None:
    """The inside of the box that these lines end with, if it is as wide as Open MPI's."""
    for start in reversed(range(1, len(lines))):
        end = start + 1 + _further_lines(lines, start)
        if _opens_box(lines, start) and end < len(lines) and _OPEN_MPI_RULE.search(lines[end]):
            return slice(start, end) if len(lines) - end <= _MOST_LINES_AFTER_BOX else None
    return None


def _opens_box(lines: Sequence[str], start: int) -> bool:
    rule = _RULE.search(lines[start - 1]) if start else None
    return bool(rule and _SENTENCE.match(lines[start], rule.start()))


def _further_lines(lines: Sequence[str], start: int) -> int:
    first, rest = lines[start], lines[start + 1 :]
    if heading := _CMAKE_HEADING.search(first):
        # The body is indented beyond the heading, whatever pip or a CI system put before both.
        return len(list(takewhile(lambda line: not line[heading.start() :][:1].strip(), rest)))
    if _opens_box(lines, start):
        inside = list(takewhile(lambda line: not _RULE.search(line), rest))  # Open MPI's box
        return len(inside) if len(inside) < len(rest) else 0
    for opening, further in _CONTINUED:
        if opening.search(first):
            count = len(list(takewhile(further.search, rest)))
            announces_one_more = count and count < len(rest) and rest[count - 1].endswith("Last error:")
            return count + 1 if announces_one_more else count
    return 0
