"""How many compilers fit, and roughly how long and how much disk the build takes."""

import re
from collections.abc import Mapping

from torchbuild.model import warning
from torchbuild.model.plan import Origin
from torchbuild.model.values import gigabytes, is_on
from torchbuild.plan.draft import Draft, SourceDraft
from torchbuild.plan.shortcuts import PRECOMPILED_HEADERS
from torchbuild.recipes.debian import debian
from torchbuild.recipes.profiles import profiles

_GB = 2**30
_GB_PER_CUDA_JOB = 4
# https://github.com/pytorch/pytorch/issues/124018
_GB_PER_FLASH_ATTENTION_JOB = 6
# Code generation and linking do not spread over cores.
_SERIAL_SECONDS = 300
_PRECOMPILED_HEADERS_GB = 6


def gb_per_job(profile: str, cache: Mapping[str, str]) -> float:
    """For the files that need most."""
    if is_on(cache.get("USE_CUDA", "OFF")):
        return _GB_PER_FLASH_ATTENTION_JOB if is_on(cache.get("USE_FLASH_ATTENTION", "ON")) else _GB_PER_CUDA_JOB
    return profiles()[profile].gb_per_job


def choose(draft: Draft) -> int:
    resources = draft.site.resources
    per_job = gb_per_job(draft.request.profile, draft.cmake)
    fitting = int(resources.memory_bytes / _GB / per_job) if resources.memory_bytes else resources.cores
    origin: Origin = "derived"
    if draft.request.jobs:
        jobs, reason, origin = draft.request.jobs, "--jobs", "requested"
    elif re.fullmatch(r"0*[1-9][0-9]{0,5}", inherited := draft.inherit("MAX_JOBS")):
        jobs, reason, origin = int(inherited), "inherited", "inherited"
    else:
        jobs = max(1, min(resources.cores, fitting))
        reason = (
            f"{resources.cores} cores ({resources.cores_limited_by}), and {gigabytes(resources.memory_bytes)} "
            f"({resources.memory_limited_by}) at {per_job:g} GB a job"
        )
    if resources.memory_bytes and jobs > fitting:
        cause = f"{jobs} jobs may need {jobs * per_job:g} GB, and {gigabytes(resources.memory_bytes)} can be used here."
        fix = f"--jobs {fitting}, or build with more memory" if fitting > 0 else "build with more memory"
        draft.report(warning("jobs-exceed-memory", cause, fix))
    draft.export(reason, origin, MAX_JOBS=str(jobs))
    return jobs


def estimate(draft: SourceDraft, jobs: int, *, is_unity_build: bool, shortcuts: tuple[str, ...]) -> tuple[int, int]:
    """Seconds and bytes."""
    profile = profiles()[draft.request.profile]
    for_cpu = debian() if draft.source.debian_patched else profile
    gpus = len(draft.env.get("TORCH_CUDA_ARCH_LIST", "").split(";")) if draft.is_on("USE_CUDA") else 0
    share = profile.batched_share if is_unity_build else 1
    cpu_hours = share * for_cpu.cpu_hours + gpus * profile.cuda_cpu_hours
    busy_cores = max(1, min(jobs, draft.site.resources.cores))
    headers_gb = _PRECOMPILED_HEADERS_GB if PRECOMPILED_HEADERS in shortcuts else 0
    # Most of what an unoptimised build keeps is its objects, whatever the tree.
    disk_gb = (profile if profile.batched else for_cpu).disk_gb + gpus * profile.cuda_disk_gb + headers_gb
    return int(_SERIAL_SECONDS + cpu_hours * 3600 / busy_cores), int(disk_gb * _GB)
