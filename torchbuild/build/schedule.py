"""A copy of build.ninja that starts the longest compiles first, and limits how many memory-hungry ones run at once.

Order and pools are no part of a command, so ninja takes what was built from either file as up to date in both.
"""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from torchbuild.build import hooks
from torchbuild.owned import write_if_changed
from torchbuild.plan.shortcuts import UNOPTIMISED_REGISTRATION
from torchbuild.recipes.costs import Kind, kind_of

_COMPILE = re.compile(r"build (\S+): (C|CXX|CUDA)_COMPILER\S* (\S+)")
_INCLUDED_SOURCE = re.compile(r'^#include "(.+\.(?:cpp|cc|cu))"$', re.MULTILINE)
_GPU = re.compile(r"arch=compute_(\w+)")
# A file's weight is in bytes of source, and tells how much memory it needs. Its headers weigh about this much.
HEADERS = 100_000
_NOT_YET_GENERATED = 1_000_000
_WRAPPER_BYTES = 20_000
_HUNGRY_FROM = HEADERS + 130_000
# Kernels are instantiated for every data type, and the Python bindings for every signature.
_DENSE = re.compile(r"/native/(quantized/)?cpu/|\.cu$|/python_\w+\.cpp$|init\.cpp$")
_DENSITY = 10
_LIGHT_GB = 1.0


@dataclass(frozen=True)
class Limits:
    jobs: int
    hungry: int
    """How many of the jobs may be memory-hungry."""
    local: int = 0
    """If other nodes share the C++, how many compiles of other languages may run, since those stay here."""

    def halved(self) -> "Limits":
        return Limits(*(count // 2 or min(count, 1) for count in (self.jobs, self.hungry, self.local)))


@dataclass(frozen=True)
class Compile:
    text: str
    output: str
    language: str
    source: str
    weight: int
    seconds: float
    """Of CPU time, as estimated."""

    @property
    def flags(self) -> str:
        variables = dict(re.findall(r"^  (\w+) = (.*)", self.text.partition("\n\n")[0], re.MULTILINE))
        return " ".join(variables.get(name, "").strip() for name in ("DEFINES", "INCLUDES", "FLAGS"))

    @property
    def waits_for(self) -> str:
        """The steps that must come before it, such as code generators."""
        return self.text.partition("\n")[0].partition(" |")[2]


class Schedule:
    def __init__(self, build_dir: Path, *, is_optimised: bool = True) -> None:
        self._build_dir = build_dir
        self._blocks = re.split(r"^(?=build )", (build_dir / "build.ninja").read_text(), flags=re.MULTILINE)
        has_clangs_shortcut = bool(hooks.reported(build_dir).get(UNOPTIMISED_REGISTRATION))
        self._compiles = {
            position: _estimated(match, build_dir, is_optimised, has_clangs_shortcut)
            for position, block in enumerate(self._blocks)
            if (match := _COMPILE.match(block))
        }

    @property
    def compiles(self) -> list[Compile]:
        return list(self._compiles.values())

    def among(self, outputs: Collection[str]) -> list[Compile]:
        return [each for each in self.compiles if each.output in outputs]

    def fitting(self, cores: int, gigabytes: float, hungry_gb: float) -> Limits:
        """The mix of jobs that keeps the most cores busy and still fits if each takes its allowance at once."""
        weights = [each.weight for each in self._compiles.values()]
        hungry_share = sum(weight for weight in weights if weight >= _HUNGRY_FROM) / (sum(weights) or 1)
        mixes = [
            Limits(min(cores, hungry + int((gigabytes - hungry * hungry_gb) / _LIGHT_GB)), hungry)
            for hungry in range(1, min(cores, int(gigabytes / hungry_gb)) + 1)
        ]
        return max(
            mixes,
            key=lambda mix: (min(mix.jobs * hungry_share, mix.hungry), mix.jobs, mix.hungry),
            default=Limits(1, 1),
        )

    def write(self, limits: Limits) -> Path:
        blocks = list(self._blocks)
        longest_first = sorted(self._compiles.values(), key=lambda each: -each.seconds)
        for position, each in zip(self._compiles, longest_first, strict=True):
            if limits.local:
                is_pooled = each.language != "CXX"
            else:
                is_pooled = each.weight >= _HUNGRY_FROM or each.language == "CUDA"
            blocks[position] = each.text.replace("\n", "\n  pool = torchbuild\n", 1) if is_pooled else each.text
        path = self._build_dir / "torchbuild-schedule.ninja"
        write_if_changed(path, f"pool torchbuild\n  depth = {limits.local or limits.hungry}\n{''.join(blocks)}")
        return path


def _estimated(edge: re.Match[str], build_dir: Path, is_optimised: bool, has_clangs_shortcut: bool) -> Compile:
    sizes = _sizes(build_dir / edge[3])
    # Within the tree, since the folders above it could be called anything.
    kinds = {path: kind_of(f"/{os.path.relpath(path, build_dir.parent)}", edge.string) for path in sizes}
    dearest = max(kinds.values(), key=lambda kind: kind.headers)
    seconds = dearest.headers + sum(kind.per_file + kind.per_kb * sizes[path] / 1000 for path, kind in kinds.items())
    seconds *= 1 + dearest.per_further_gpu * max(0, len(set(_GPU.findall(edge.string))) - 1)
    if is_optimised:
        seconds *= _optimising_factor(dearest, is_group=len(sizes) > 1, has_clangs_shortcut=has_clangs_shortcut)
    return Compile(edge.string, edge[1], edge[2], edge[3], HEADERS + _weight(sizes), seconds)


def _optimising_factor(kind: Kind, *, is_group: bool, has_clangs_shortcut: bool) -> float:
    if is_group and kind.optimised_in_group:
        return kind.optimised_in_group
    if has_clangs_shortcut and kind.optimised_by_clang:
        return kind.optimised_by_clang
    return kind.optimised


def weight(source: Path) -> int:
    return _weight(_sizes(source))


def _weight(sizes: Mapping[Path, int]) -> int:
    return sum(size * (_DENSITY if _DENSE.search(str(path)) else 1) for path, size in sizes.items())


def _sizes(source: Path) -> dict[Path, int]:
    """The bytes of each file that holds its code: itself, or what a unity group or a kernel's wrapper includes."""
    if not source.is_file():
        return {source: _NOT_YET_GENERATED}
    size = source.stat().st_size
    included = _INCLUDED_SOURCE.findall(source.read_text(errors="replace")) if size < _WRAPPER_BYTES else []
    members = (source.parent / name for name in included if Path(name).name != source.name)
    return {path: size for member in members for path, size in _sizes(member).items()} or {source: size}
