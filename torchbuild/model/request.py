"""What the user asked of a build. None leaves the choice to the plan."""

from dataclasses import dataclass
from functools import partial

from torchbuild.model.option import option

_what = partial(option, group="what to build", in_file=True)
_with = partial(option, group="what to build it with", in_file=True)
_how = partial(option, group="how to compile", in_file=True)


@dataclass(frozen=True)
class Request:
    """The order of the fields is released, so a new one goes last."""

    with_mpi: bool = _what(True, "build the MPI backend (the default)", off_flag="--without-mpi", off_help="omit it")
    mpi: str | None = _with(None, "the MPI; wheel is MPICH from PyPI", "PREFIX|WRAPPER|FLAVOR|wheel")
    cuda: str | None = _with(None, "the CUDA toolkit", "PREFIX|none", choices=["none"], path="if-slash")
    """Also "required", for whichever toolkit fits."""
    nccl: str | None = _with(
        None, "the NCCL; bundled is PyTorch's own", "PREFIX|bundled|none", choices=["bundled", "none"], path="if-slash"
    )
    """Also "system" for any installed one, and "required" for any at all."""
    cuda_arch: str | None = _what(None, "GPU architectures, such as 8.0, '8.0;9.0+PTX', sm_80 or A100", "LIST")
    torch: str | None = _what(None, "the release, as 2.6.0 or 2.6 (default: the newest that fits the site)", "VERSION")
    source: str | None = _what(
        None, "the source (default: upstream's git); URL#REF names a tag or branch", "DIR|ARCHIVE|GIT-URL|debian"
    )
    addon: bool = _what(False, "compile no PyTorch: add MPI to a stock torch, in minutes")
    replace: bool = _what(False, "with --addon: replace an MPI backend that torch has")
    profile: str = _what("full", "which features, and how optimised (default: full)", "full|lean|quick")
    jobs: int | None = _how(None, "compilers at once (default: what cores and memory allow)", "N")
    settings: dict[str, str] = _how({}, "set a build variable", "NAME=VALUE", flag="--set")
    batch: bool | None = _how(
        None, "a unity build: compile many files as one", off_flag="--no-batch", off_help="compile each file alone"
    )
    cpu_vectors: str | None = _how(
        None, "which AVX variants of the CPU kernels to compile", choices=["all", "avx2", "none", "site"]
    )
    with_mpi4py: bool = _what(False, "also build mpi4py, against the same MPI")
    no_shortcuts: bool = _how(False, "run the compiler just as PyTorch's own build does, which is slower")

    @property
    def cuda_prefix(self) -> str | None:
        return None if self.cuda in ("none", "required") else self.cuda

    @property
    def asks_for_cuda(self) -> bool:
        return self.cuda != "none" and bool(self.cuda or self.cuda_arch or self.nccl not in (None, "none"))
