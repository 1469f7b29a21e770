"""Ways to compile less: the compiler's shortcuts, a unity build, and only the CPU kernels' variants that are used."""

import archspec.cpu

from torchbuild import recipes
from torchbuild.model import Compiler, note, warning
from torchbuild.plan.draft import Draft
from torchbuild.recipes.profiles import profiles

_LEFT_OUT = {"all": (), "avx2": ("AVX512",), "none": ("AVX2", "AVX512")}
VECTOR_CHOICES = (*_LEFT_OUT, "site")
PRECOMPILED_HEADERS, LARGE_HEAP = "precompiled-headers", "large-heap"
PLAIN_NEW, UNOPTIMISED_REGISTRATION = OF_REGISTRATION = "plain-new", "unoptimised-registration"
# PLAIN_NEW would speed gcc too, but gcc budgets its inlining by the file, so the operators' own code would change.
_OF_FAMILY = {"gcc": (PRECOMPILED_HEADERS, LARGE_HEAP), "clang": OF_REGISTRATION}


def for_compiler(draft: Draft, compiler: Compiler | None) -> tuple[str, ...]:
    is_wanted = not draft.request.no_shortcuts and not profiles()[draft.request.profile].batched
    return _OF_FAMILY.get(compiler.family, ()) if compiler and is_wanted else ()


def is_unity_build(draft: Draft) -> bool:
    if profiles()[draft.request.profile].batched:
        return draft.request.batch is not False
    if draft.request.batch and not recipes.stored_batches(draft.version):
        cause = (
            f"No audited unity groups are stored for PyTorch {draft.version}, and an optimised build takes no "
            "others. Its files are compiled singly."
        )
        draft.report(warning("batches-declined", cause, "leave out --batch, or build a release that has them"))
        return False
    return bool(draft.request.batch)


def choose_vectors(draft: Draft) -> str:
    asked = draft.request.cpu_vectors
    if draft.site.arch != "x86_64":
        if asked not in (None, "all"):
            draft.report(note("cpu-vectors-ignored", f"--cpu-vectors has no effect on {draft.site.arch}."))
        return "all"
    choice = asked or profiles()[draft.request.profile].cpu_vectors
    reason = f"--cpu-vectors {asked}" if asked else "the profile compiles the CPU kernels once"
    if choice == "site":
        choice, reason = _for_cpu(draft.site.cpu), f"{reason}, and its CPU is {draft.site.cpu}"
    for variant in _LEFT_OUT[choice]:
        # PyTorch has no switch for this, but trusts these answers to its own probes.
        probes = [f"{language}_HAS_{variant}_{attempt}" for language in ("C", "CXX") for attempt in (1, 2, 3)]
        draft.cache(f"{reason}: no {variant} variant", "requested" if asked else "derived", **dict.fromkeys(probes, ""))
    return choice


def _for_cpu(name: str) -> str:
    cpu = archspec.cpu.TARGETS.get(name)
    if cpu is None or not cpu.features or "avx512vl" in cpu.features:
        return "all"
    return "avx2" if "avx2" in cpu.features else "none"
