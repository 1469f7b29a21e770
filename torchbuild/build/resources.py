"""Checks of the disk, the memory, the destinations and the system's packages."""

import os
import shlex
import shutil
from pathlib import Path

from torchbuild import process
from torchbuild.build import quota
from torchbuild.detect.resources import meminfo_bytes
from torchbuild.model import Finding, Plan, Python, Site, error, warning
from torchbuild.model.values import duration, gigabytes
from torchbuild.plan.features import debian_packages

_INSTALLED_BYTES = 2 * 2**30
_ADDON_WORK_BYTES = 2**29
_BYTES_PER_JOB = 2 * 2**30


def check_target(python: Python) -> list[Finding]:
    of_packages = check_writable(Path(python.site_packages or python.target), "--prefix")
    return of_packages or check_writable(Path(python.target), "--prefix")


def check_condas_torch(target: Path) -> list[Finding]:
    names = [name for name in ("pytorch", "libtorch") if any(target.glob(f"conda-meta/{name}-[0-9]*.json"))]
    if not names:
        return []
    cause = (
        f"conda installed PyTorch in {target}. It will not know of the new torch, and may overwrite it on an update."
    )
    remove = shlex.join(["conda", "remove", "-p", str(target), "--force", *names])
    return [warning("torch-from-conda", cause, f"before the build installs: {remove}; or choose another --prefix")]


def check_writable(folder: Path, flag: str) -> list[Finding]:
    nearest = _nearest_existing(folder)
    if nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK):
        return []
    return [error("not-writable", f"You cannot write into {nearest}.", f"choose another {flag}")]


def check_space(plan: Plan, workdir: Path, *, resuming: bool) -> list[Finding]:
    assert plan.python
    work_bytes, target_bytes = plan.estimated_disk_bytes, _INSTALLED_BYTES
    if plan.is_addon:
        work_bytes, target_bytes = _ADDON_WORK_BYTES, plan.estimated_disk_bytes - _ADDON_WORK_BYTES
    findings = []
    for folder, needed, flag in (
        (workdir, work_bytes, "--workdir"),
        (Path(plan.python.target), target_bytes, "--prefix"),
    ):
        free, limit = shutil.disk_usage(_nearest_existing(folder)).free, "free"
        if (allowed := quota.room(_nearest_existing(folder))) is not None and allowed < free:
            free, limit = allowed, "left in your quota"
        if free < needed:
            # The estimate is rough, and a resumed build has already taken part of it.
            severity = error if free < needed / 2 and not resuming else warning
            cause = f"{folder} has {gigabytes(free)} {limit}, and the build needs about {gigabytes(needed)} there."
            findings.append(severity("disk-too-small", cause, f"see torchbuild clean, or choose another {flag}"))
    return findings


def check_node(plan: Plan, site: Site) -> list[Finding]:
    findings = []
    available = meminfo_bytes("MemAvailable")
    if not plan.is_addon and available < plan.jobs * _BYTES_PER_JOB:
        cause = f"Only {gigabytes(available)} of memory is free now, for {plan.jobs} compilers."
        fix = f"--jobs {max(1, available // _BYTES_PER_JOB)}, or build on a compute node"
        findings.append(warning("memory-low", cause, fix))
    if site.scheduler and not site.in_allocation and not plan.is_addon:
        cause = (
            f"This looks like a login node, and the compile takes {plan.jobs} cores for about "
            f"{duration(plan.estimated_seconds)}. Sites often kill such work."
        )
        fix = "add --submit to fetch here and compile in a job; or run --fetch-only here and --offline in your own job"
        findings.append(warning("login-node", cause, fix))
    return findings


def check_debian_packages(plan: Plan) -> list[Finding]:
    if not plan.source.debian_patched:
        return []
    wanted = debian_packages(plan)
    listed = process.run(["dpkg-query", "-W", "-f", "${Package} ${db:Status-Status}\\n", *wanted]).stdout.splitlines()
    missing = [package for package in wanted if f"{package} installed" not in listed]
    if not missing:
        return []
    cause = f"Debian's source uses system libraries, and {len(missing)} of their packages are not installed."
    where = "on Debian 13, with contrib and non-free" if plan.cuda else "on Debian 13"
    fix = f"{where}: apt-get install {' '.join(missing)}; or leave out --source debian"
    return [error("debian-packages-missing", cause, fix)]


def _nearest_existing(path: Path) -> Path:
    return next(folder for folder in (path, *path.parents) if os.path.lexists(folder))
