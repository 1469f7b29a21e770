"""The type of recipes/bundled.toml."""

from dataclasses import dataclass
from functools import cache

from torchbuild import recipes


@dataclass(frozen=True)
class Bundled:
    folder: str
    header: str


@cache
def libraries() -> dict[str, Bundled]:
    return recipes.read(dict[str, Bundled], "bundled")
