"""From a compiler's errors in a unity group to the members that must leave it."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass

from torchbuild.build.unity.group import Group, source_of

_INCLUDER = re.compile(r"(?:In file included|\s+) from (\S+?):(\d+)[:,]")
# nvcc's own front end writes "file(12): error".
_MESSAGE = re.compile(
    r"(\S+?)(?::\d+:(?:\d+:)?|\(\d+\):) +((?:fatal |catastrophic )?error|warning|note|required from|in .constexpr)"
)
# gcc names a template's users before the error; clang and nvcc after it.
_LATER_USER = re.compile(r"(\S+?):\d+:\d+: note: in instantiation of|.*instantiation of .* at line \d+ of (\S+)")
_STOPS_EARLY = re.compile(r"(fatal|catastrophic|internal compiler) error|confused by earlier|Error limit reached")


@dataclass
class _Error:
    file: str
    includer: int
    """The line of the group's own file through which the compiler last said that it came."""
    template_users: list[str]
    is_last: bool = False
    """The compiler read no further."""


def culprits(name: str, group: Group, output: list[str]) -> list[str]:
    """The members without which the rest is known to compile. All, if the errors point at none."""
    source_lines = source_of(group).splitlines()

    def member(file: str) -> int | None:
        return next((place for place, unit in enumerate(group) if _is_one_of(file, (unit.path, unit.origin))), None)

    blamed: set[int] = set()
    # The members from here on are in doubt: the compiler may have kept their errors to itself.
    doubted = len(group)
    # A compiler names a template's users only with its first error there.
    with_templates: set[str] = set()
    for error in _errors(name, output):
        if users := [place for place in map(member, error.template_users) if place is not None]:
            doubted = min(doubted, *users)
            with_templates.add(error.file)
        elif (own := member(error.file)) is not None:
            blamed.add(own)
        elif error.file not in with_templates:
            first = member("".join(source_lines[error.includer - 1 : error.includer]).rstrip('"')) or 0
            reaching = {place for place, unit in enumerate(group) if _is_one_of(error.file, unit.reach.files)}
            # Only a header's first user is named, and the next one would fail in its place.
            blamed |= {place for place in reaching if place >= first}
            doubted = doubted if reaching else min(doubted, first)
        if error.is_last:
            doubted = min(doubted, max(blamed, default=0))
    blamed.update(range(doubted, len(group)))
    return [unit.path for place, unit in enumerate(group) if place in blamed or not blamed]


def _errors(name: str, output: list[str]) -> list[_Error]:
    errors: list[_Error] = []
    includer = 0
    earlier_users: list[str] = []
    later_users: list[str] = []
    for line in output:
        if chain := _INCLUDER.match(line):
            includer = int(chain[2]) if chain[1].endswith(name) else includer
        elif user := _LATER_USER.match(line):
            later_users.append(user[1] or user[2])
        elif (message := _MESSAGE.match(line)) and message[2] != "note":
            file, kind = message.groups()
            if kind.endswith("error"):
                errors.append(_Error(file, includer, earlier_users))
            if kind.endswith(("error", "warning")):
                later_users, earlier_users = earlier_users, []
            else:
                earlier_users.append(file)
        if errors and _STOPS_EARLY.search(line):
            errors[-1].is_last = True
    return errors


def _is_one_of(file: str, paths: Collection[str]) -> bool:
    """`file` is as the compiler spells it: absolute, or relative to the build folder."""
    parts = os.path.normpath(file).split("/")
    return any("/".join(parts[start:]) in paths for start in range(len(parts)))
