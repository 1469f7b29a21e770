"""What a shared library is called, what it needs, and where the loader would find that."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from torchbuild import process


@dataclass(frozen=True)
class Dynamic:
    soname: str = ""
    needed: tuple[str, ...] = ()
    run_path: tuple[str, ...] = ()
    """With $ORIGIN expanded."""
    yields_to_loader_path: bool = True
    """Whether LD_LIBRARY_PATH goes before `run_path`, as it does unless that is of the old kind, DT_RPATH."""


def read(path: Path) -> Dynamic:
    """Empty for a file that is not a shared library or program."""
    # It takes long to import, and most commands never come here.
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        with path.open("rb") as file:
            tags = [
                tag
                for segment in ELFFile(file).iter_segments("PT_DYNAMIC")
                for tag in segment.iter_tags()
                if tag["d_tag"] in ("DT_SONAME", "DT_NEEDED", "DT_RPATH", "DT_RUNPATH")
            ]
    except (OSError, ELFError):
        return Dynamic()

    def values(attribute: str) -> list[str]:
        return [getattr(tag, attribute) for tag in tags if hasattr(tag, attribute)]

    folders = ":".join(values("runpath") or values("rpath")).replace("${ORIGIN}", "$ORIGIN").split(":")
    return Dynamic(
        "".join(values("soname")),
        tuple(values("needed")),
        tuple(folder.replace("$ORIGIN", str(path.parent)) for folder in folders if folder),
        bool(values("runpath")) or not values("rpath"),
    )


def behind_link_name(path: Path) -> Path:
    """The file that the loader opens for libNAME.so, which may be a symbolic link or a linker script."""
    if path.stat().st_size < 512 and (script := re.search(rb"(?:INPUT|GROUP)\s*\(\s*([^\s)]+)", path.read_bytes())):
        path = path.parent / script[1].decode()
    soname = read(path).soname or path.name
    return next(
        (folder / soname for folder in (path.parent, path.resolve().parent) if (folder / soname).exists()), path
    )


def first_in(folders: Iterable[str | Path], name: str) -> Path | None:
    return next((path for folder in folders if folder and is_file(path := Path(folder, name))), None)


def is_file(path: Path) -> bool:
    """False too under a folder that we may not enter, as shared machines have many."""
    try:
        return path.is_file()
    except OSError:
        return False


def locate(soname: str, needed_by: Dynamic) -> Path | None:
    """Where the loader finds a library when LD_LIBRARY_PATH is unset."""
    return first_in(needed_by.run_path, soname) or _loader_cache().get(soname)


@cache
def _loader_cache() -> dict[str, Path]:
    listing = process.run(["/sbin/ldconfig", "-p"]).stdout
    return {name: Path(path) for name, path in reversed(re.findall(r"^\s+(\S+) \(.*64.*\) => (.+)$", listing, re.M))}
