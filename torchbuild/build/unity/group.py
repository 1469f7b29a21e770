"""Choose which files share a unity group. Pure, and the same for the same input, so that ccache can reuse groups."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from torchbuild.build.unity.headers import Reach
from torchbuild.build.unity.scan import Leaks

# Larger groups save little more, and need more memory.
MAX_FILES = 40
MAX_BYTES = 500_000
# A byte of a kernel makes far more code than a byte of C++.
MAX_CUDA_FILES = 12
MAX_CUDA_BYTES = 120_000
_FEW = 4
# Some headers define it too, and it would forbid the next file its operators.
_NO_OPERATORS = "TORCH_ASSERT_NO_OPERATORS"


@dataclass(frozen=True)
class Unit:
    """One file of one CMake target."""

    target: str
    path: str
    """Relative to the source tree."""
    flags: str
    size: int
    leaks: Leaks
    origin: str = ""
    """The file that holds the code: for a CPU kernel, `path` is a wrapper around it."""
    digest: str = ""
    reach: Reach = field(default_factory=Reach)

    @property
    def is_cuda(self) -> bool:
        return self.path.endswith(".cu")

    @property
    def must_be_alone(self) -> bool:
        # nvcc names unnamed namespaces in the stubs that it appends, and a global directive makes that name ambiguous.
        confuses_nvcc = self.is_cuda and any(each.startswith(" <- ") for each in self.leaks.using_directives)
        return self.leaks.must_be_alone or confuses_nvcc


Group = tuple[Unit, ...]


def can_share(first: Unit, second: Unit) -> bool:
    a, b = first.leaks, second.leaks
    agreed = {name for name, _ in a.aliases & b.aliases}
    return (
        a.local_names & b.mentioned_names <= agreed
        and b.local_names & a.mentioned_names <= agreed
        and first.reach.rivals.isdisjoint(second.reach.files)
        and second.reach.rivals.isdisjoint(first.reach.files)
        # The file with fewer directives goes first, so neither sees one that it does not have itself.
        and (a.using_directives <= b.using_directives or b.using_directives <= a.using_directives)
    )


def derive(units: Iterable[Unit]) -> list[Group]:
    """Groups of two or more files; the rest are compiled alone."""
    # Parts of the tree that lie far apart share few headers, and their names clash more.
    near = _pack(sorted((unit for unit in units if not unit.must_be_alone), key=_neighbourhood), depth=3)
    strays = [unit for group in near if len(group) < _FEW for unit in group]
    packed = [group for group in near if len(group) >= _FEW] + _pack(strays, depth=0)
    return [tuple(group) for group in packed if len(group) > 1]


def source_of(group: Group) -> str:
    lines = []
    for unit in group:
        macros = sorted(unit.leaks.macros | {_NO_OPERATORS})
        lines += [f'#pragma push_macro("{macro}")' for macro in macros]
        lines.append(f'#include "../../{unit.path}"')
        lines += [f'#pragma pop_macro("{macro}")' for macro in macros]
    return "\n".join(lines) + "\n"


def from_stored(units: Iterable[Unit], stored: Sequence[Mapping[str, str]]) -> tuple[list[Group], list[Unit]]:
    """The stored groups, as far as this tree has the very files that were audited; and the files they do not cover."""
    places = {
        (path, digest): (number, position)
        for number, members in enumerate(stored)
        for position, (path, digest) in enumerate(members.items())
    }
    pools: dict[tuple[int, str, str], dict[int, Unit]] = defaultdict(dict)
    uncovered = []
    for unit in units:
        place = places.get((unit.origin, unit.digest))
        if place:
            pools[place[0], unit.target, unit.flags][place[1]] = unit
        else:
            uncovered.append(unit)
    return [tuple(pool[key] for key in sorted(pool)) for pool in pools.values() if len(pool) > 1], uncovered


def _neighbourhood(unit: Unit) -> tuple[str, str]:
    folder, _, name = unit.path.rpartition("/")
    return folder, name


def _pack(units: list[Unit], *, depth: int) -> list[list[Unit]]:
    pools: dict[object, list[list[Unit]]] = defaultdict(list)
    for unit in units:
        area = tuple(unit.path.split("/")[:-1][:depth])
        pool = pools[unit.target, unit.flags, unit.is_cuda, area, frozenset(unit.leaks.header_switches)]
        home = next((group for group in pool if _has_room(group, unit)), None)
        if home is None:
            pool.append([unit])
        else:
            home.append(unit)
    return [
        sorted(group, key=lambda unit: len(unit.leaks.using_directives)) for pool in pools.values() for group in pool
    ]


def _has_room(group: list[Unit], unit: Unit) -> bool:
    most_files, most_bytes = (MAX_CUDA_FILES, MAX_CUDA_BYTES) if unit.is_cuda else (MAX_FILES, MAX_BYTES)
    return (
        len(group) < most_files
        and unit.size + sum(member.size for member in group) <= most_bytes
        and all(can_share(member, unit) for member in group)
    )
