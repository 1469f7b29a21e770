"""Whether the libstdc++ that a Python loads is new enough for what was compiled. A process has only one of them."""

import re
from collections.abc import Mapping
from pathlib import Path

from torchbuild import process
from torchbuild.model import Finding, warning

# As NumPy's, SciPy's and pandas' wheels do. conda's Python then takes its environment's.
_LOAD_AFTER_OTHERS = "import ctypes, sys; ctypes.CDLL('libstdc++.so.6'); ctypes.CDLL(sys.argv[1])"
_LACKS_VERSION = re.compile(r"(/.*/libstdc\+\+\.so[.\d]*): version `(?:GLIBCXX|CXXABI)_[\d.]+' not found")


def too_old(loader_says: str, consequence: str) -> Finding | None:
    """A warning, if that is why a library did not load."""
    if not (lacking := _LACKS_VERSION.search(loader_says)):
        return None
    file = Path(lacking[1]).resolve()
    fix = "wherever torch runs, load the compiler's module last, or name the compiler's libstdc++.so.6 in LD_PRELOAD"
    if (file.parents[1] / "conda-meta").is_dir():
        fix = f"conda update -p {file.parents[1]} -c conda-forge libstdcxx-ng"
    return warning("libstdcxx-too-old", f"{file} is older than the compiler's own. {consequence}", fix, lacking[0])


def after_other_packages(python: str, library: Path, env: Mapping[str, str]) -> list[Finding]:
    """A run path finds the right libstdc++ only for a script that imports torch before any other C++."""
    said = process.run([python, "-I", "-c", _LOAD_AFTER_OTHERS, library], env=env).stderr
    finding = too_old(said, "Packages such as NumPy load it, and a script that imports one before torch then fails.")
    return [finding] if finding else []
