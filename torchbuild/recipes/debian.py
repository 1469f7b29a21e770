"""The types of recipes/debian.toml: what Debian's source package needs."""

from dataclasses import dataclass
from functools import cache

from torchbuild import recipes
from torchbuild.model import Step
from torchbuild.recipes.profiles import Settings


@dataclass(frozen=True)
class Debian:
    version: str
    cpu_hours: float
    disk_gb: float
    packages: tuple[str, ...]
    packages_for: dict[str, tuple[str, ...]]
    packages_with_cuda: dict[str, str]
    settings: tuple[Settings, ...]
    preparation: tuple[Step, ...]


@cache
def debian() -> Debian:
    return recipes.read(Debian, "debian")
