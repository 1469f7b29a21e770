"""Choose a few real files of each kind to compile first, so that a clash shows in minutes. Their objects are kept."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping

from torchbuild.build.schedule import Compile

_PER_KIND = 2
# Of ninja's steps. SLEEF's and NNPACK's generators take under 50, and protoc, which PyTorch's files wait for, over 160.
_MOST_STEPS_BY_WAVE = (1, 100)
_BACKEND = re.compile(r"ProcessGroup(MPI|NCCL)\.cpp")
_VECTOR_VARIANT = re.compile(r"\.cpp\.([A-Z0-9]+)\.cpp")
_PROJECT = re.compile(r"(?:third_party/|confu-deps/)?[^/]+")
_OWN_TARGET = re.compile(r"CMakeFiles/(torch\w*|c10\w*)\.dir/")


def choose(compiles: Iterable[Compile]) -> list[str]:
    """The objects: a cheap one and a middling one of each bundled project, own library, language and vector variant."""
    kinds: dict[tuple[str, ...], list[Compile]] = defaultdict(list)
    for each in compiles:
        kinds[_kind(each)].append(each)
    chosen: list[str] = []
    for members in kinds.values():
        members.sort(key=lambda each: (each.seconds, each.output))
        # The very cheapest are often empty behind an #if, and the dearest take minutes.
        chosen += (members[len(members) * quarter // 4].output for quarter in range(1, _PER_KIND + 1))
    return list(dict.fromkeys(chosen))


def waves(steps_needed: Mapping[str, int]) -> list[list[str]]:
    """The objects that need no generator, then those of quick ones, then the rest: ninja would start with the rest."""
    by_wave: dict[int, list[str]] = defaultdict(list)
    for output, steps in steps_needed.items():
        by_wave[bisect_left(_MOST_STEPS_BY_WAVE, steps)].append(output)
    return [by_wave[wave] for wave in sorted(by_wave)]


def _kind(step: Compile) -> tuple[str, ...]:
    if special := _BACKEND.search(step.output) or _VECTOR_VARIANT.search(step.output):
        return (special[1],)
    home = _OWN_TARGET.search(step.output) or _PROJECT.match(step.output)
    return (home[0] if home else "", step.language)
