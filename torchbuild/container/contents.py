"""Choose a base, by planning the build for the machine that each one would be."""

import re
from dataclasses import dataclass, replace

from torchbuild import source
from torchbuild.addon import OLDEST_TORCH
from torchbuild.container import bases, mpi, network
from torchbuild.container.bases import Base
from torchbuild.container.options import ImageOptions
from torchbuild.detect import mpi_choice
from torchbuild.launch import host_mpi
from torchbuild.model import (
    Blas,
    Compiler,
    Cuda,
    Failure,
    Finding,
    Library,
    Plan,
    Python,
    Request,
    Site,
    Source,
    error,
    has_errors,
    note,
    warning,
)
from torchbuild.model.plan import StockTorch
from torchbuild.model.site import GpuPlatform
from torchbuild.model.values import series, version_key
from torchbuild.plan import make_plan
from torchbuild.recipes import containers
from torchbuild.recipes.runtimes import Runtime

CUDA_PREFIX = "/usr/local/cuda"
TARGET = "/opt/torch"
# The launch line sees to these, or they are about the machine that builds.
_NOT_ABOUT_THE_IMAGE = (
    "fixtures-only",
    "mpi-gpu-switch",
    "mpi-wrapper-repaired",
    "compiler-replaced",
    "mpi-wheel",
    "optional-libraries-unknown",
)


@dataclass(frozen=True)
class Contents:
    base: Base
    mpi: mpi.Match | None
    request: Request
    """With the image's paths in place of the host's."""
    plan: Plan
    """What the build stage is expected to plan."""
    gpus: bool
    version_is_known: bool
    """If not, only the user's source tree can tell it."""
    fabric: network.Fabric | None
    gpu_transport: str
    """The host's library that jobs load before its MPI."""
    rocm: str | None = None
    """For AMD's GPUs, the ROCm that torch's wheel brings. Empty if its index does not tell."""

    @property
    def compiles_libraries(self) -> bool:
        return bool((self.mpi and self.mpi.how == "source") or (self.fabric and self.fabric.libfabric))


def choose(site: Site, request: Request, options: ImageOptions) -> tuple[Contents, list[Finding]]:
    host, findings = mpi.of_host(site, request)
    cuda = _wanted_cuda(site, request, options)
    runtime, rocm = options.runtime_rules, None
    if site.has_rocm and cuda is None and request.cuda != "none":
        rocm, of_rocm = _wanted_rocm(site, request, runtime)
        findings += of_rocm
    fabric_name = network.of_site(site, host, runtime)
    has_plugin = bool(fabric_name) and cuda is not None and request.nccl != "none" and not runtime.brings("nccl")
    # A stock wheel brings its own CUDA, so there only the MPI and NCCL's plug-in can need a toolkit.
    needs_toolkit = cuda is not None and (not request.addon or has_plugin or bool(host and host.cuda_built_in))
    sources = _stock_wheels(site, request) if request.addon else source.describe(request)
    needs_distro = "debian13" if sources[0].debian_patched else ""
    offered = bases.candidates(site.arch, options, cuda if needs_toolkit else None, needs_distro=needs_distro)
    matches = {
        base: mpi.match(host, base, options, needs_libfabric=bool(fabric_name)) if host else None for base in offered
    }
    toolkits = list(dict.fromkeys(base.cuda for base in offered))
    distances = {base: mpi.distance(match, base) if match else 0 for base, match in matches.items()}

    failures = []
    for base in sorted(offered, key=lambda base: (toolkits.index(base.cuda), distances[base])):
        match = matches[base]
        inner = _inner_request(request, base)
        plan = _plan(_as_site(base, match, site), sources, inner)
        if request.addon and cuda is not None:
            plan = replace(plan, findings=(*plan.findings, *_driver_too_old(site, base, plan)))
        if has_errors(plan.findings):
            failures.append([finding for finding in plan.findings if finding.severity == "error"])
            continue
        findings += [finding for finding in plan.findings if finding.id not in _NOT_ABOUT_THE_IMAGE]
        findings += bases.assumptions(base, options) + (mpi.remarks(match, options) if match else [])
        if cuda and base.cuda and base.cuda != series(cuda):
            cause = f"The image has CUDA {base.cuda}: of the known bases that fit, it is the nearest to {cuda}."
            findings.append(note("cuda-differs", cause, "for another, name a devel tag of nvidia/cuda with --base"))
        fabric = network.choose(fabric_name, site, match, has_plugin=has_plugin) if fabric_name else None
        findings += network.remarks(fabric, site, runtime) if fabric else []
        transport, mismatch = _gpu_transport(base, match, plan, runtime, rocm)
        findings += [mismatch] if mismatch else []
        is_known = len(sources) == 1 or not request.source
        contents = Contents(base, match, inner, plan, cuda is not None, is_known, fabric, transport, rocm)
        return contents, findings + _untried(contents, site.arch, options)
    raise Failure(*failures[0])


def _gpu_transport(
    base: Base, match: mpi.Match | None, plan: Plan, runtime: Runtime, rocm: str | None
) -> tuple[str, Finding | None]:
    """Cray's layer loads the wheel's ROCm; or the base's CUDA, and must then suit that of a stock wheel too."""
    if not (match and match.is_stand_in and (base.cuda or rocm)) or runtime.brings(match.host.flavor):
        return "", None
    if rocm:
        return mpi_choice.gpu_transport(match.host, "rocm", rocm)
    library, mismatch = mpi_choice.gpu_transport(match.host, "cuda", base.cuda)
    if library and plan.is_addon:
        return mpi_choice.gpu_transport(match.host, "cuda", plan.source.cuda_newest_released)
    return library, mismatch


def _wanted_rocm(site: Site, request: Request, runtime: Runtime) -> tuple[str | None, list[Finding]]:
    index = "--set PIP_EXTRA_INDEX_URL=https://download.pytorch.org/whl/rocmX.Y"
    if not request.addon:
        cause = "This site has AMD GPUs, and torchbuild does not compile PyTorch for ROCm."
        raise Failure(error("rocm-unsupported", cause, f"use --addon {index}; or, for the CPU alone, --cuda none"))
    for_pip = " ".join(value for name, value in request.settings.items() if name.startswith("PIP_"))
    if not (named := re.findall(r"rocm[-/]?(\d[\d.]*)?", for_pip)):
        cause = "This site has AMD GPUs, which the torch on PyPI cannot use."
        return None, [warning("torch-not-for-rocm", cause, f"add {index}")]
    return named[-1], list(network.for_rccl(site, runtime).findings)


def _driver_too_old(site: Site, base: Base, plan: Plan) -> list[Finding]:
    """For the add-on, whose plan has no toolkit to check."""
    driver = version_key(site.driver_cuda_version)[:1]
    runs = f"The GPU driver runs CUDA up to {site.driver_cuda_version}"
    if driver and version_key(base.cuda)[:1] > driver:
        return [
            error("cuda-driver-too-old", f"{runs}, and {base.build_image} has {base.cuda}.", "try another --distro")
        ]
    if driver and version_key(plan.source.cuda_newest_released)[:1] > driver:
        cause = f"{runs}, and PyPI's torch {plan.source.version} may bring CUDA {plan.source.cuda_newest_released}."
        return [warning("cuda-driver-older", cause, "if `torchbuild test` sees no GPU, choose an older --torch")]
    return []


def _untried(contents: Contents, arch: str, options: ImageOptions) -> list[Finding]:
    base, match = contents.base, contents.mpi
    tried, runtime = containers.recipe().run_for_real, options.runtime_rules
    parts = {
        base.distro: base.distro not in tried.distros,
        arch: arch not in tried.cpus,
        "CUDA": bool(base.cuda),
        "ROCm": contents.rocm is not None,
        "an MPI from source": bool(match and match.how == "source"),
        f"{match.host.flavor if match else ''} mounted": bool(match and host_mpi.must_be_mounted(match.host, runtime)),
        "libfabric from source": bool(contents.fabric and contents.fabric.libfabric),
        runtime.title: not runtime.run_for_real,
    }
    untried = [name for name, is_untried in parts.items() if is_untried]
    cause = f"torchbuild's tests lint, but have never built, recipes with: {'; '.join(untried)}."
    return [note("fixtures-only", cause, "the build checks itself before it compiles PyTorch")] if untried else []


def _wanted_cuda(site: Site, request: Request, options: ImageOptions) -> str | None:
    """The version to come nearest to, empty if nothing tells. None for the CPU. The host needs no toolkit."""
    if request.cuda == "none":
        return None
    named = request.cuda_prefix
    toolkits = [c for c in site.cuda if (named in (c.prefix, *c.aliases) if named else not c.missing)]
    if named and not toolkits:
        raise Failure(error("cuda-not-found", f"No CUDA toolkit is in {named}.", "leave out --cuda"))
    if not (toolkits or site.gpus or request.asks_for_cuda or bases.has_cuda(options.base or "")):
        return None
    return toolkits[0].version if toolkits else site.driver_cuda_version


def _stock_wheels(site: Site, request: Request) -> list[Source]:
    if site.arch not in containers.recipe().cpus_with_torch_wheels:
        cause = f"PyPI has no torch wheel for {site.arch}."
        raise Failure(error("no-torch-wheel", cause, "build from source: leave out --addon"))
    releases = [source.release(request.torch)] if request.torch else source.newest_first()
    if version_key(releases[0].version) < version_key(OLDEST_TORCH):
        cause = f"The add-on needs torch {OLDEST_TORCH} or later, not {releases[0].version}."
        raise Failure(error("torch-too-old", cause, "use a newer torch, or build from source: leave out --addon"))
    return [each for each in releases if version_key(each.version) >= version_key(OLDEST_TORCH)]


def _inner_request(request: Request, base: Base) -> Request:
    nccl = request.nccl if request.nccl in ("bundled", "none") else None
    return replace(request, mpi=None, cuda=CUDA_PREFIX if base.cuda else "none", nccl=nccl)


def _plan(site: Site, sources: list[Source], request: Request) -> Plan:
    if not request.addon:
        return make_plan(site, request, sources=sources)
    gpus: GpuPlatform | None = "cuda" if site.cuda else None
    plans = [make_plan(site, request, torch=StockTorch(each.version, installed=False, gpus=gpus)) for each in sources]
    return next((plan for plan in plans if not has_errors(plan.findings)), plans[0])


def _as_site(base: Base, match: mpi.Match | None, host: Site) -> Site:
    """Of the host it has only the hardware: no variable, module or path."""
    python = base.rules.python
    compilers = tuple(
        Compiler(each.family, each.version, each.cc, each.cxx, openmp_library="libomp.so")
        for each in base.rules.compilers
    )
    toolkit = Cuda(base.cuda, CUDA_PREFIX, nvcc=f"{CUDA_PREFIX}/bin/nvcc", include_dirs=(f"{CUDA_PREFIX}/include",))
    cudnn = Library("8.9" if re.search("-cudnn8-", base.build_image) else "9.1", "/usr")
    return Site(
        host.arch,
        host.cpu,
        mpi=(match.as_detected(),) if match else (),
        cuda=(toolkit,) if base.cuda else (),
        nccl=(Library("", "/usr"),),
        cudnn=() if bases.has_cuda(base.build_image) and "-cudnn" not in base.build_image else (cudnn,),
        blas=(Blas("openblas", "/usr"),),
        gpus=host.gpus,
        driver_cuda_version=host.driver_cuda_version,
        compilers=compilers,
        python=Python(python.path, python.version, TARGET),
        scheduler=host.scheduler,
        glibc=base.rules.glibc,
    )
