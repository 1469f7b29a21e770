"""Everything that a build will do, with the reasons."""

from dataclasses import dataclass, field
from typing import Literal

from torchbuild.model.finding import Finding
from torchbuild.model.site import Compiler, Cuda, GpuPlatform, Library, Mpi, Python
from torchbuild.model.source import Source

Origin = Literal["requested", "inherited", "derived", "limit"]
"""A flag or a file of settings; the environment; the site and the profile; a repair from recipes/limits.toml."""
Pending = Literal["source", "torch", "mpi wheel"]


@dataclass(frozen=True)
class Step:
    """A command to run in the source tree before it is configured."""

    reason: str
    argv: tuple[str, ...]


@dataclass(frozen=True)
class StockTorch:
    """The torch that the add-on is for."""

    version: str
    installed: bool = True
    gpus: GpuPlatform | None = None
    gpu_version: str = ""
    """Of its CUDA or ROCm, if that is known."""


@dataclass(frozen=True)
class Plan:
    env: dict[str, str]
    cmake: dict[str, str]
    reasons: dict[str, str]
    unset: tuple[str, ...]
    """Inherited variables to keep away from the build."""
    runtime_env: dict[str, str]
    """What jobs that use this torch must set."""
    preparation: tuple[Step, ...]
    source: Source
    """What is built. For the add-on it only describes the release of `stock_torch`."""
    version: str
    """With its label, as in 2.6.0+mpi."""
    profile: str
    batched: bool
    jobs: int
    python: Python | None
    compiler: Compiler | None
    mpi: Mpi | None
    cuda: Cuda | None
    nccl: Library | None
    pending: tuple[Pending, ...]
    """What `build` has yet to provide. Until then the plan is provisional."""
    estimated_seconds: int
    estimated_disk_bytes: int
    findings: tuple[Finding, ...]
    origins: dict[str, Origin] = field(default_factory=dict)
    """For each name in `env` and `cmake`."""
    inherited: dict[str, str] = field(default_factory=dict)
    """The variables of the environment that the plan depends on, as it found them."""
    runtime_reasons: dict[str, str] = field(default_factory=dict)
    gpu_transport: str = ""
    """The MPI's library for GPU memory, which must be loaded before the MPI."""
    optional_libraries: dict[str, str] = field(default_factory=dict)
    """With CUDA, the file of each by its title, or nothing for one that is left out."""
    cpu_vectors: str = "all"
    """The widest variant of the CPU kernels: "all", "avx2" or "none"."""
    stock_torch: StockTorch | None = None
    shortcuts: tuple[str, ...] = ()
    """Ways to compile the same program faster, by their names in docs/speed.md."""

    @property
    def is_addon(self) -> bool:
        return self.profile == "addon"

    @property
    def needs_mpi_wheel(self) -> bool:
        return "mpi wheel" in self.pending

    @property
    def needs_torch(self) -> bool:
        return "torch" in self.pending
