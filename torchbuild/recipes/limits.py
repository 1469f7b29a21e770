"""The types of recipes/limits.toml, which explains each key, and the matching of its limits against facts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache

from packaging.specifiers import SpecifierSet

from torchbuild import recipes
from torchbuild.model import Finding
from torchbuild.model.finding import Severity
from torchbuild.model.values import series, version_key
from torchbuild.recipes import cuda, torch

# These facts are words, which a condition matches as a pattern. The others are versions.
_WORDS = ("cpu", "cuda_arch", "cuda_headers", "cupti", "tree")


@dataclass(frozen=True)
class Facts:
    """What is known of a build. An empty value is not known, and meets no condition."""

    torch: str = ""
    python: str = ""
    gcc: str = ""
    clang: str = ""
    glibc: str = ""
    binutils: str = ""
    cuda: str = ""
    mpich: str = ""
    """Of MPICH itself, and not of the MPIs that derive from it."""
    nccl: str = ""
    cudnn: str = ""
    cudss: str = ""
    cufile: str = ""
    cusparselt: str = ""
    magma: str = ""
    nvshmem: str = ""
    memory_gb: str = ""
    """What the build may use, in whole GB."""
    cpu: str = ""
    """x86_64, aarch64 or ppc64le."""
    cuda_arch: str = ""
    """As in 8.0;9.0a. One of them has to match."""
    cuda_headers: str = ""
    """Either "stock", or "patched" for a recent glibc."""
    cupti: str = ""
    """Either "found" or "none"."""
    tree: str = ""
    """Either "upstream", with its bundled projects, or "debian"."""

    def known(self) -> dict[str, str]:
        return {name: value for name, value in vars(self).items() if value}


@dataclass(frozen=True)
class Repair:
    off: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    cmake: dict[str, str] = field(default_factory=dict)
    job_env: dict[str, str] = field(default_factory=dict)
    cflags: str = ""
    cxxflags: str = ""
    library_ldflags: str = ""


@dataclass(frozen=True)
class Limit:
    id: str
    when: Facts
    cause: str
    source: str
    fix: str = ""
    unless: Facts = Facts()
    switches: tuple[str, ...] = ()
    severity: Severity = "error"
    repair: Repair | None = None

    def holds(self, facts: Facts) -> bool:
        """Whether the facts are known to meet every condition, and not known to meet an exception."""

        def meet(conditions: Facts) -> Iterator[bool]:
            return (_meets(name, getattr(facts, name), wanted) for name, wanted in conditions.known().items())

        return all(meet(self.when)) and not any(meet(self.unless))

    def finding(self, facts: Facts) -> Finding:
        cause, fix = (text.format_map(vars(facts)) for text in (self.cause, self.fix))
        return Finding(self.id, self.severity, cause, fix, self.source)


@lru_cache(4096)
def _meets(name: str, value: str, wanted: str) -> bool:
    if name in _WORDS:
        return any(word and re.fullmatch(wanted, word) for word in value.split(";"))
    numbers = ".".join(map(str, version_key(value)))
    return bool(numbers) and SpecifierSet(wanted).contains(numbers)


@cache
def table() -> tuple[Limit, ...]:
    return recipes.read(dict[str, tuple[Limit, ...]], "limits")["limits"]


def matching(facts: Facts) -> tuple[Limit, ...]:
    """The table's limits that hold. Those with `switches` matter only to a build that has them on."""
    return tuple(limit for limit in table() if limit.holds(facts))


def broken(facts: Facts) -> list[Limit]:
    """The limits that hold, the plain ranges of the release and of the toolkit first."""
    return [*(limit for limit in _ranges(facts) if limit.holds(facts)), *matching(facts)]


def _ranges(facts: Facts) -> Iterator[Limit]:
    if needs := torch.series_at_or_below(facts.torch):
        release, source = f"PyTorch {series(facts.torch)}", "recipes/torch.toml"
        for id, name, title, minimum in (
            ("cuda-too-old", "cuda", "CUDA", needs.cuda_minimum),
            ("cudnn-too-old", "cudnn", "cuDNN", needs.cudnn_minimum),
            ("compiler-too-old", "gcc", "gcc", needs.gcc_minimum),
            ("compiler-too-old", "clang", "clang", needs.clang_minimum),
        ):
            cause = f"{release} needs {title} {minimum} or later, and this is {{{name}}}."
            yield Limit(id, Facts(**{name: f"<{minimum}"}), cause, source, f"load a newer {title}, or an older --torch")
        if newest := needs.cuda_maximum:
            cause = f"{release} compiles with CUDA up to {newest}, and this is {{cuda}}."
            when = Facts(cuda=f">{newest},!={newest}.*")
            yield Limit("cuda-too-new", when, cause, source, "choose a newer --torch or an older --cuda")
        cause = f"{release} needs Python {needs.python}, and this is {{python}}."
        fix = "choose another interpreter with --python EXE"
        yield Limit("python-unsupported", Facts(python=">0"), cause, source, fix, unless=Facts(python=needs.python))
    if version_key(facts.cuda):
        newest_gcc = cuda.limits(facts.cuda).max_gcc
        cause = f"CUDA {{cuda}} takes gcc up to {newest_gcc}, and this is {{gcc}}."
        fix = f"load gcc {newest_gcc} or older, or a newer CUDA"
        yield Limit("compiler-too-new", Facts(gcc=f">={newest_gcc + 1}"), cause, "recipes/cuda.toml", fix)
