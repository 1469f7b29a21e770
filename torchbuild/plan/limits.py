"""Hold what has been chosen against recipes/limits.toml: repair, warn or refuse."""

from dataclasses import replace

from torchbuild.model import Compiler, Request, Site, Source
from torchbuild.plan.draft import SourceDraft
from torchbuild.recipes import limits


def first_facts(site: Site, source: Source) -> limits.Facts:
    return limits.Facts(
        torch=source.version,
        cpu=site.arch,
        python=site.python.version if site.python else "",
        memory_gb=str(site.resources.memory_bytes // 2**30) if site.resources.memory_bytes else "",
        tree="debian" if source.debian_patched else "upstream",
    )


def facts_of(compiler: Compiler, site: Site, request: Request) -> dict[str, str]:
    return {
        "gcc": compiler.version if compiler.family == "gcc" else "",
        "clang": compiler.version if compiler.family == "clang" else "",
        "binutils": compiler.binutils or site.binutils,
        # It matters only to nvcc, and a host compiler that is named for nvcc may bring another.
        "glibc": "" if "CUDAHOSTCXX" in request.settings else compiler.glibc or site.glibc,
    }


def apply(draft: SourceDraft) -> None:
    for limit in limits.matching(draft.facts):
        if not all(map(draft.will_be_on, limit.switches)):
            continue
        finding = limit.finding(draft.facts)
        if not limit.repair:
            draft.report(finding)
        elif insisted := [name for name in limit.repair.off if name in draft.request.settings]:
            draft.report(replace(finding, severity="warning", cause=f"{finding.cause} --set keeps {insisted[0]} on."))
        else:
            _repair(draft, limit.repair, finding.cause.removesuffix("."))
            # A repair that costs nothing needs only its reason.
            if limit.severity != "note":
                draft.report(replace(finding, cause=f"{finding.cause} The plan leaves that part out."))


def _repair(draft: SourceDraft, repair: limits.Repair, reason: str) -> None:
    draft.switch(reason, "limit", **dict.fromkeys(repair.off, False))
    draft.export(reason, "limit", **repair.env)
    draft.cache(reason, "limit", **repair.cmake)
    draft.in_jobs(reason, **repair.job_env)
    draft.add_flags(reason, "limit", repair.cflags, repair.cxxflags)
    if flags := repair.library_ldflags:
        for name in ("CMAKE_SHARED_LINKER_FLAGS", "CMAKE_MODULE_LINKER_FLAGS"):
            draft.cache(f"{draft.reasons[name]}; {reason}", "limit", **{name: f"{draft.cmake[name]} {flags}"})
