"""The types of recipes/costs.toml, which explains each key: what compiling a file costs."""

import re
from dataclasses import dataclass
from functools import cache

from torchbuild import recipes


@dataclass(frozen=True)
class Kind:
    pattern: str
    headers: float
    per_file: float
    per_kb: float
    optimised: float
    optimised_in_group: float = 0
    optimised_by_clang: float = 0
    per_further_gpu: float = 0
    flags: str = ""


@cache
def kinds() -> tuple[Kind, ...]:
    return recipes.read(dict[str, tuple[Kind, ...]], "costs")["kinds"]


def kind_of(path: str, flags: str) -> Kind:
    return next(kind for kind in kinds() if re.search(kind.pattern, path) and re.search(kind.flags, flags))
