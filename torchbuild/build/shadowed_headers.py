"""Whether the compiler would take an installed library's headers in place of those that the tree bundles."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from torchbuild import elf
from torchbuild.build import compile_commands
from torchbuild.model import Finding, warning
from torchbuild.recipes import bundled

_INCLUDE_FLAG = re.compile(r"-(?:I|isystem) ?\S+")


def check(build_dir: Path, env: Mapping[str, str]) -> Iterator[Finding]:
    """Only warnings: a version that is near enough does no harm."""
    tree = build_dir.parent.resolve()
    titles: dict[Path, set[str]] = defaultdict(set)
    for folders in _search_orders(build_dir, env):
        for title, library in bundled.libraries().items():
            home = tree / "third_party" / library.folder
            if any(folder.is_relative_to(home) and folder.is_dir() for folder in folders):
                first = next((folder for folder in folders if elf.is_file(folder / library.header)), tree)
                if not first.is_relative_to(tree):
                    titles[first].add(title)
    for folder, shadowed in titles.items():
        cause = (
            f"The compiler would take the headers of {', '.join(sorted(shadowed))} from {folder}, and not the tree's "
            "own. With other versions there, the build may fail late, or mix the two."
        )
        fix = "unload their modules, remove them from that environment, or take it out of CPATH and CMAKE_PREFIX_PATH"
        yield warning("gate-header-shadowed", cause, fix)


def _search_orders(build_dir: Path, env: Mapping[str, str]) -> Iterator[list[Path]]:
    implied = [
        f"{flag}{folder}"
        for name, flag in (("CPATH", "-I"), ("CPLUS_INCLUDE_PATH", "-isystem"))
        for folder in filter(None, env.get(name, "").split(os.pathsep))
    ]
    commands = compile_commands.read(build_dir).values()
    for command in {tuple(_INCLUDE_FLAG.findall(each)): each for each in commands}.values():
        folders = compile_commands.include_folders(f"{command} {shlex.join(implied)}")
        yield [(build_dir / folder).resolve() for folder in folders]
