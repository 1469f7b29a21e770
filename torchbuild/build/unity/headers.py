"""What the headers of a tree's files would do to each other's neighbours in a unity group."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from torchbuild.build.includes import reachable
from torchbuild.build.unity.scan import Leaks, scan

_INCLUDE_FOLDERS = ("", "aten/src", "torch/csrc/api/include")
# Generated headers do not exist before the compile, but include what their templates do.
_TEMPLATES = "aten/src/ATen/templates"
# A file that asks for only its own operators may call at::f unqualified, which at::native::f would make ambiguous.
_ONLY_ITS_OPERATORS = "TORCH_ASSERT_ONLY_METHOD_OPERATORS"
_ALL_NATIVE_FUNCTIONS = f"{_TEMPLATES}/NativeFunctions.h"


@dataclass(frozen=True)
class Reach:
    files: frozenset[str] = frozenset()
    """A source and the tree's headers that it may include. Nearly every #if is taken."""
    rivals: frozenset[str] = frozenset()
    """Files that would break it, if another member of its group brought them in."""


class Scanner:
    """Reads each file of a tree once. Paths are relative to the tree."""

    def __init__(self, tree: Path) -> None:
        self._tree = tree
        self._leaks: dict[str, Leaks] = {}
        self._included: dict[str, set[str]] = {}

    def leaks(self, path: str) -> Leaks:
        if path not in self._leaks:
            self._leaks[path] = scan((self._tree / path).read_text(errors="replace"))
        return self._leaks[path]

    def reaches(self, sources: Iterable[str]) -> dict[str, Reach]:
        closures = {source: reachable(source, self._headers_of) for source in sources}
        opening: dict[str, set[str]] = defaultdict(set)
        defining: dict[str, set[str]] = defaultdict(set)
        setting: dict[str, set[str]] = defaultdict(set)
        for path, leaks in self._leaks.items():
            for namespace in leaks.namespaces:
                opening[namespace].add(path)
            if path not in closures:
                for name in leaks.definitions:
                    defining[name].add(path)
                for macro in leaks.lasting_macros:
                    setting[macro].add(path)
        contested = {
            path: set().union(*(defining[name] for name in leaks.exclusive)) - {path}
            for path, leaks in self._leaks.items()
        }
        including: dict[str, set[str]] = defaultdict(set)
        for path, headers in self._included.items():
            for header in headers:
                including[header].add(path)
        unguarded = {header for header in including if not self._leaks[header].is_guarded}
        lookups = {
            path: {tuple(filter(opening.__contains__, tried)) for tried in leaks.lookups}
            for path, leaks in self._leaks.items()
        }

        def reach(source: str, files: frozenset[str]) -> Reach:
            # A namespace that the file does not see would hide the one that it means.
            hiding = {
                namespace
                for tried in set().union(*(lookups[path] for path in files))
                for namespace in takewhile(lambda namespace: opening[namespace].isdisjoint(files), tried)
            }
            own = self._leaks[source]
            rivals = set().union(
                *(opening[namespace] for namespace in hiding),
                *(defining[name] - files for name in own.definitions),
                # Restoring the file's macros after it would take a header's own definition from the next file.
                *(setting[macro] & files for macro in own.macros),
                *(contested[path] - files for path in files),
                *(including[header] - files for header in unguarded & files),
            )
            if _ONLY_ITS_OPERATORS in own.macros and "at::native" in own.namespaces:
                rivals |= {_ALL_NATIVE_FUNCTIONS} - files
            return Reach(files, frozenset(rivals))

        return {source: reach(source, files) for source, files in closures.items()}

    def _headers_of(self, path: str) -> set[str]:
        if path not in self._included:
            found = (self._find(name, Path(path).parent) for name in self.leaks(path).includes)
            self._included[path] = set(filter(None, found))
        return self._included[path]

    def _find(self, name: str, beside: Path) -> str | None:
        if name.startswith("ATen/ops/") or "/generated/" in name:
            return None  # whether they exist yet must not change the groups
        places = [*(Path(folder, name) for folder in (beside, *_INCLUDE_FOLDERS)), Path(_TEMPLATES, Path(name).name)]
        return next((os.path.normpath(place) for place in places if (self._tree / place).is_file()), None)
