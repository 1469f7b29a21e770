"""Choose a CUDA toolkit or none, point every CUDA variable at it, and name the GPUs to compile for."""

import posixpath

from torchbuild.model import Cuda, Finding, Site, UsageError, error, note, warning
from torchbuild.model.plan import Origin
from torchbuild.model.values import is_on, series, version_key
from torchbuild.plan.draft import SourceDraft
from torchbuild.recipes import cuda as cuda_recipe
from torchbuild.recipes.architectures import architecture_of, architecture_range, compiles_for, parse_architectures
from torchbuild.recipes.profiles import profiles
from torchbuild.recipes.schedulers import schedulers


def choose(draft: SourceDraft) -> Cuda | None:
    cuda = _select(draft)
    _decline_rocm(draft, cuda)
    if not cuda:
        return None
    draft.learn(**_facts_of(cuda))
    reason = f"CUDA {cuda.version}; PyTorch looks for the toolkit twice, so every variable must name this one"
    draft.switch(f"CUDA {cuda.version} is complete and fits", USE_CUDA=True)
    draft.export(reason, CUDA_HOME=cuda.prefix, CUDA_PATH=cuda.prefix, CUDACXX=cuda.nvcc)
    draft.cache(reason, CUDA_TOOLKIT_ROOT_DIR=cuda.prefix, CUDAToolkit_ROOT=cuda.prefix, CMAKE_CUDA_COMPILER=cuda.nvcc)
    draft.cache(reason, CUDA_NVCC_EXECUTABLE=cuda.nvcc)
    if "PATH" in draft.site.environment and cuda.layout != "debian":
        draft.export(reason, PATH=f"{cuda.prefix}/bin:{draft.site.environment['PATH']}")
    draft.unset += [name for name in ("CUDA_TOOLKIT_ROOT", "CUDA_BIN_PATH") if name in draft.site.environment]
    if cuda.layout in ("hpc-sdk", "conda"):
        why = "this layout keeps headers or libraries outside the toolkit's own include and lib64"
        libraries = [*cuda.library_dirs, *(f"{folder}/stubs" for folder in cuda.library_dirs)]
        draft.cache(why, CMAKE_INCLUDE_PATH=";".join(cuda.include_dirs), CMAKE_LIBRARY_PATH=";".join(libraries))
        draft.cache(why, CUDA_TOOLKIT_INCLUDE=cuda.include_dirs[0])
    if draft.site.arch == "aarch64":
        draft.switch("with CUDA on Arm, libtorch outgrows the reach of a branch", USE_PRIORITIZED_TEXT_FOR_LD=True)
    draft.run_path += cuda.library_dirs
    draft.apply(profiles()[draft.request.profile].cuda_settings)
    _architectures(draft)
    _cudnn(draft)
    return cuda


def how_to_get_cuda(site: Site) -> str:
    ceiling = cuda_recipe.recipe().newest_for_cpu.get(site.arch)
    found = {series(cuda.version) for cuda in site.cuda}
    modules = [
        name
        for name in site.modules.cuda_available
        if (version := version_key(posixpath.basename(name))[:2]) >= (11,)
        and series(posixpath.basename(name)) not in found
        and (not ceiling or version <= version_key(ceiling))
    ]
    get = f"module load {modules[0]}" if modules else f"load a full CUDA {ceiling or '12.6'} toolkit (--cuda PREFIX)"
    return f"{get}, or build for the CPU: --cuda none"


def _decline_rocm(draft: SourceDraft, cuda: Cuda | None) -> None:
    site, wish = draft.site, draft.request.settings.get("USE_ROCM")
    is_meant_for_cpu = draft.request.cuda == "none" or wish
    if (wish and is_on(wish)) or (site.has_rocm and not (cuda or site.gpus or is_meant_for_cpu)):
        cause = (
            f"{'USE_ROCM is set' if wish else 'This machine has ROCm'}, and torchbuild does not build PyTorch for ROCm."
        )
        fix = (
            "for AMD's GPUs, install a ROCm wheel of torch and add MPI to it: torchbuild build --addon --python "
            "ENV/bin/python. To build for the CPU: --cuda none"
        )
        draft.report(error("rocm-unsupported", cause, fix))


def _facts_of(cuda: Cuda) -> dict[str, str]:
    return {"cuda": cuda.version, "cuda_headers": "patched" if cuda.patched_for_glibc else "stock"}


def _select(draft: SourceDraft) -> Cuda | None:
    site, request = draft.site, draft.request
    if request.cuda == "none":
        draft.switch("--cuda none", "requested", USE_CUDA=False)
        return None
    if not request.asks_for_cuda and draft.refused("USE_CUDA"):
        draft.report(note("cuda-off", "The inherited USE_CUDA turns CUDA off.", "to build with CUDA: unset USE_CUDA"))
        draft.switch("inherited", draft.origin_of_wish("USE_CUDA"), USE_CUDA=False)
        return None
    is_required = request.asks_for_cuda or bool(site.gpus) or is_on(draft.wish("USE_CUDA"))
    named = request.cuda_prefix
    found = [cuda for cuda in site.cuda if not named or named in (cuda.prefix, *cuda.aliases)]
    complete = [cuda for cuda in found if not cuda.missing and cuda.nvcc and cuda.include_dirs]
    if not complete:
        if found:
            lacks = ", ".join(found[0].missing) or "nvcc or its headers"
            problem = f"CUDA {found[0].version} in {found[0].prefix} is partial: it lacks {lacks}."
            if found[0].layout == "pip":
                problem += " pip installs libraries under versioned names only, which a build does not find."
        else:
            problem = f"No CUDA toolkit is in {named}." if named else "No CUDA toolkit was found."
        id = "cuda-partial" if found else "cuda-not-found"
        if is_required:
            need = " This site has GPUs." if site.gpus else ""
            draft.report(error(id, problem + need, how_to_get_cuda(site)))
        elif found or site.modules.cuda_available or "CUDA_HOME" in site.environment:
            draft.report(warning(id, f"{problem} The plan is for the CPU only.", how_to_get_cuda(site)))
        draft.switch("no complete CUDA toolkit was found", USE_CUDA=False)
        return None

    chosen = next((cuda for cuda in complete if not _objection(draft, cuda)), complete[0])
    if objection := _objection(draft, chosen):
        draft.report(objection)
    else:
        _warn(draft, chosen)
    if chosen is not found[0]:
        passed_over = _objection(draft, found[0])
        why = passed_over.cause if passed_over else f"CUDA {found[0].version} in {found[0].prefix} is partial."
        draft.report(warning("cuda-replaced", f"{why} Using CUDA {chosen.version} in {chosen.prefix} instead."))
    return chosen


def _objection(draft: SourceDraft, cuda: Cuda) -> Finding | None:
    source, site = draft.source, draft.site
    version, torch, fix = version_key(cuda.version)[:2], f"PyTorch {series(source.version)}", how_to_get_cuda(site)
    ceiling = cuda_recipe.recipe().newest_for_cpu.get(site.arch)
    if version < version_key(source.cuda_minimum):
        ends = (
            f" CUDA ends at {ceiling} on {site.arch}."
            if ceiling and version_key(ceiling) < version_key(source.cuda_minimum)
            else ""
        )
        cause = f"{torch} needs CUDA {source.cuda_minimum} or later, and {cuda.prefix} is {cuda.version}.{ends}"
        return error("cuda-too-old", cause, fix)
    if source.cuda_maximum and version > version_key(source.cuda_maximum):
        cause = f"{torch} compiles with CUDA up to {source.cuda_maximum}, and {cuda.prefix} is {cuda.version}."
        return error("cuda-too-new", cause, "choose a newer --torch or an older --cuda, or --cuda none")
    if ceiling and version > version_key(ceiling):
        return error("cuda-not-for-cpu", f"CUDA ends at {ceiling} on {site.arch}, and this is {cuda.version}.", fix)
    if site.driver_cuda_version and version[:1] > version_key(site.driver_cuda_version)[:1]:
        cause = f"The GPU driver runs CUDA up to {site.driver_cuda_version}, and {cuda.prefix} is {cuda.version}."
        return error("cuda-driver-too-old", cause, f"load CUDA {site.driver_cuda_version} or older, or --cuda none")
    if beyond := [arch for arch in _wanted_architectures(draft)[0] if not compiles_for(cuda, arch)]:
        cause = f"CUDA {cuda.version} cannot compile for {', '.join(beyond)}. It takes {architecture_range(cuda)}."
        return error("cuda-arch-unsupported", cause, "correct --cuda-arch, or load a CUDA that knows this GPU")
    return draft.objection(**_facts_of(cuda))


def _warn(draft: SourceDraft, cuda: Cuda) -> None:
    source, driver = draft.source, draft.site.driver_cuda_version
    if version_key(cuda.version)[:2] > version_key(source.cuda_newest_released):
        torch = f"PyTorch {series(source.version)}"
        cause = f"{torch} was released with CUDA up to {source.cuda_newest_released}, not {cuda.version}."
        draft.report(warning("cuda-untried", cause, f"if the compile fails, load CUDA {source.cuda_newest_released}"))
    if driver and version_key(cuda.version)[:2] > version_key(driver):
        cause = f"CUDA {cuda.version} is newer than the driver's {driver}: kernels compiled at run time may fail."
        draft.report(warning("cuda-driver-older", cause, f"load CUDA {driver}, if the site has it"))


def _wanted_architectures(draft: SourceDraft) -> tuple[list[str], str, Origin]:
    origin: Origin = "requested" if draft.request.cuda_arch else "inherited"
    if typed := draft.request.cuda_arch or draft.inherit("TORCH_CUDA_ARCH_LIST"):
        try:
            return parse_architectures(typed), "--cuda-arch" if draft.request.cuda_arch else "inherited", origin
        except UsageError as problem:
            draft.report(error("bad-cuda-arch", f"TORCH_CUDA_ARCH_LIST: {problem}", problem.findings[0].fix))
    seen = sorted(set(filter(None, map(architecture_of, draft.site.gpus))), key=version_key)
    return seen, f"the site's GPUs: {', '.join(dict.fromkeys(gpu.name for gpu in draft.site.gpus))}", "derived"


def _architectures(draft: SourceDraft) -> None:
    wanted, reason, origin = _wanted_architectures(draft)
    if not wanted:
        scheduler = schedulers().get(draft.site.scheduler)
        on_node = f"{scheduler.on_a_gpu_node} " if scheduler and scheduler.on_a_gpu_node else ""
        cause = "No GPU is visible here, and PyTorch's own guess at the architectures leaves out common GPUs."
        fix = (
            "give --cuda-arch, as in 8.0 or A100. A compute node tells it: "
            f"{on_node}nvidia-smi --query-gpu=compute_cap --format=csv,noheader. "
            f"Or plan from there: {on_node}torchbuild detect --json > site.json, then --site site.json"
        )
        draft.report(error("cuda-arch-unknown", cause, fix))
        return
    draft.both(reason, origin, TORCH_CUDA_ARCH_LIST=";".join(wanted))
    draft.learn(cuda_arch=";".join(wanted))
    for gpu in dict.fromkeys(draft.site.gpus):
        has = version_key(architecture_of(gpu))
        # Code runs on later GPUs of its own generation, and PTX on any later one.
        if has and not any(
            version_key(arch) <= has and (version_key(arch)[0] == has[0] or "PTX" in arch) for arch in wanted
        ):
            cause = f"A build for {', '.join(wanted)} will not run on this site's {gpu.name}."
            draft.report(warning("cuda-arch-misses-gpu", cause, f"add {architecture_of(gpu)} to --cuda-arch"))


def _cudnn(draft: SourceDraft) -> None:
    source, found = draft.source, draft.site.cudnn
    if draft.refused("USE_CUDNN"):
        return
    if not found:
        draft.switch("no cuDNN was found", USE_CUDNN=False)
        fix = "load its module or set CUDNN_ROOT; or accept it: --set USE_CUDNN=0"
        severity = error if is_on(draft.wish("USE_CUDNN")) else warning
        draft.report(severity("cudnn-not-found", "No cuDNN was found: convolutions on the GPU will be slow.", fix))
        return
    recent = [each for each in found if version_key(each.version) >= version_key(source.cudnn_minimum)]
    if not recent:
        needs = f"PyTorch {series(source.version)} needs cuDNN {source.cudnn_minimum} or later"
        cause = f"{needs}, and {found[0].prefix} has {found[0].version}."
        draft.report(error("cudnn-too-old", cause, "load a newer cuDNN, or go without: --set USE_CUDNN=0"))
        return
    cudnn = next((each for each in recent if not draft.objection(cudnn=each.version)), recent[0])
    draft.learn(cudnn=cudnn.version)
    reason = f"cuDNN {cudnn.version} in {cudnn.prefix}"
    draft.switch(reason, USE_CUDNN=True)
    draft.cache(reason, CUDNN_INCLUDE_PATH=cudnn.include_dir, CUDNN_LIBRARY_PATH=cudnn.library)
    draft.run_path.append(posixpath.dirname(cudnn.library))
