"""What the loader may take in place of the libraries that a torch was built with. A process has one of each name."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from torchbuild import elf, process
from torchbuild.model import Finding, error, warning

# As NumPy's, SciPy's and pandas' wheels do. conda's Python then takes its environment's.
_LOAD_AFTER_OTHERS = "import ctypes, sys; ctypes.CDLL('libstdc++.so.6'); ctypes.CDLL(sys.argv[1])"
_LACKS_VERSION = re.compile(r"(/.*/libstdc\+\+\.so[.\d]*): version `(?:GLIBCXX|CXXABI)_[\d.]+' not found")


def old_libstdcxx(loader_says: str, consequence: str) -> Finding | None:
    """A warning, if that is why a library did not load."""
    if not (lacking := _LACKS_VERSION.search(loader_says)):
        return None
    file = Path(lacking[1]).resolve()
    fix = "wherever torch runs, load the compiler's module last, or name the compiler's libstdc++.so.6 in LD_PRELOAD"
    if (file.parents[1] / "conda-meta").is_dir():
        fix = f"conda update -p {file.parents[1]} -c conda-forge libstdcxx-ng"
    return warning("libstdcxx-too-old", f"{file} is too old for this build. {consequence}", fix, lacking[0])


def after_other_packages(python: str, library: Path, env: Mapping[str, str]) -> list[Finding]:
    """A run path finds the right libstdc++ only for a script that imports torch before any other C++."""
    said = process.run([python, "-I", "-c", _LOAD_AFTER_OTHERS, library], env=env).stderr
    finding = old_libstdcxx(
        said, "Packages such as NumPy load it, and a script that imports one before torch then fails."
    )
    return [finding] if finding else []


def other_libtorch(env: Mapping[str, str], own_home: str) -> list[Finding]:
    """An error if LD_LIBRARY_PATH has PyTorch's libraries, unless from a torch package within `own_home`."""
    folders = without_own_libtorch(env, own_home).get("LD_LIBRARY_PATH", "").split(os.pathsep)
    if not (found := elf.first_in(folders, "libc10.so")):
        return []
    cause = f"LD_LIBRARY_PATH has another PyTorch's libraries, in {found.parent}. They are loaded in place of torch's."
    fix = "take that folder out of LD_LIBRARY_PATH (unload its module), or remove that PyTorch"
    return [error("other-libtorch", cause, fix)]


def without_own_libtorch(env: Mapping[str, str], own_home: str) -> dict[str, str]:
    """For testing a new torch, where the user has named the folder of the one that it will replace."""
    folders = env.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    others = [folder for folder in folders if not _is_own(folder, own_home)]
    return {**env, "LD_LIBRARY_PATH": os.pathsep.join(others)} if others != folders else dict(env)


def _is_own(folder: str, own_home: str) -> bool:
    path = Path(os.path.realpath(folder))
    return path.match("torch/lib") and path.is_relative_to(os.path.realpath(own_home))
