"""Each limit of recipes/limits.toml has a site that meets it, and a near one that does not."""

from dataclasses import replace

import pytest

from tests.plan.test_properties import compiler, cuda, library, mpi, plan_for
from torchbuild.model import Blas, Gpu, Python, Request, Resources, Site, has_errors
from torchbuild.plan.features import debian_packages
from torchbuild.recipes import limits


def site(cpu="x86_64", gcc="11.4.0", toolkit="", nccl="2.26.2", cudnn="9.5.0", python="3.11.7", lacks="", **more):
    extras = {"cupti": "", "cufile": ""} if cpu != "ppc64le" else {"cupti": ""}
    extras |= {name: more.pop(name) for name in ("magma", "cudss", "cusparselt", "nvshmem") if name in more}
    its_mpi = replace(mpi("mpich"), version=more.pop("mpich")) if "mpich" in more else mpi("openmpi", True)
    on_cpu = Site(
        cpu,
        mpi=(its_mpi,),
        compilers=tuple(compiler("gcc", version) for version in gcc.split()),
        blas=(Blas("generic", "/usr", "/usr/lib/libblas.so"),),
        python=Python("/py", python, "/target"),
        **{"glibc": "2.34", "binutils": "2.40", "make": "4.3"} | more,
    )
    if not toolkit:
        return on_cpu
    toolkits = tuple(map(cuda, toolkit.split()))
    optional = [
        replace(library(name, version), name=name, prefix=toolkits[0].prefix) for name, version in extras.items()
    ]
    return replace(
        on_cpu,
        cuda=toolkits,
        nccl=tuple(replace(library("nccl", version), prefix=f"/sw/nccl-{version}") for version in nccl.split()),
        cudnn=(library("cudnn", cudnn),),
        gpus=(Gpu("A100", "8.0"),),
        optional_libraries=tuple(each for each in optional if each.name != lacks),
    )


def planned(torch=None, request=None, **facts):
    return plan_for(site(**facts), Request(torch=torch, **request or {}))


def with_gb(count):
    return Resources(memory_bytes=count * 2**30)


def said(plan):
    return {finding.id: finding.severity for finding in plan.findings if finding.id != "fixtures-only"}


ARM, POWER = {"cpu": "aarch64"}, {"cpu": "ppc64le"}
OLD = {"cudnn": "8.9.7", "python": "3.10.4"}
SYSTEM_NCCL = {"nccl": "system"}
# The id: what meets the limit, the change that gets round it, and the finding's severity or the repaired setting.
CASES = {
    "cuda-lacks-nvtoolsext": ({"torch": "2.4", "toolkit": "12.9"}, {"torch": "2.5"}, "error"),
    "cuda-clashes-with-glibc": ({"torch": "2.8", "toolkit": "12.9", "glibc": "2.41"}, {"glibc": "2.40"}, "error"),
    "cuda-13-clashes-with-glibc": ({"torch": "2.9", "toolkit": "13.0", "glibc": "2.42"}, {"toolkit": "13.1"}, "error"),
    "cuda-needs-newer-glibc": ({"torch": "2.8", "toolkit": "12.8", "glibc": "2.17"}, {"toolkit": "12.6"}, "error"),
    "cuda-cannot-read-arm-glibc": (
        {"torch": "2.5", "toolkit": "12.4", "gcc": "13.2.0", "glibc": "2.39", **ARM},
        {"toolkit": "12.5"},
        "error",
    ),
    "cuda-11-rejects-gcc": ({"torch": "2.1", "toolkit": "11.5", **OLD}, {"toolkit": "11.6"}, "error"),
    "cuda-arch-suffix-a": (
        {"torch": "2.2", "toolkit": "12.1", "request": {"cuda_arch": "8.0;9.0a"}, **OLD},
        {"torch": "2.3"},
        "error",
    ),
    "cuda-arch-suffix-f": (
        {"torch": "2.6", "toolkit": "12.9", "request": {"cuda_arch": "8.0;10.0f"}},
        {"request": {"cuda_arch": "8.0;10.0"}},
        "error",
    ),
    "memory-short-for-cutlass": (
        {"torch": "2.14", "toolkit": "12.6", "request": {"cuda_arch": "H100"}, "resources": with_gb(12)},
        {"resources": with_gb(13)},
        "warning",
    ),
    "extensions-reject-gcc-14": ({"torch": "2.11", "toolkit": "12.8", "gcc": "14.2.0"}, {"gcc": "13.3.0"}, "warning"),
    "nccl-too-old": (
        {"torch": "2.13", "toolkit": "12.4", "nccl": "2.21.5", "request": SYSTEM_NCCL},
        {"nccl": "2.23.4"},
        "error",
    ),
    "nccl-too-new-for-gpu": (
        {"torch": "2.12", "toolkit": "12.6", "nccl": "2.29.2", "request": {"cuda_arch": "6.0;8.0"}},
        {"request": {"cuda_arch": "7.0;8.0"}},
        "warning",
    ),
    "cudnn-too-new": ({"torch": "2.2", "toolkit": "12.1"}, {"cudnn": "8.9.7"}, "error"),
    "magma-too-new": ({"torch": "2.12", "toolkit": "12.6", "magma": "2.10.0"}, {"torch": "2.13"}, "note"),
    "cudss-too-new": ({"torch": "2.13", "toolkit": "12.6", "cudss": "0.8.0"}, {"cudss": "0.7.1"}, "note"),
    "cufile-not-on-power": (
        {"torch": "2.8", "toolkit": "12.2", **POWER},
        {"cpu": "x86_64"},
        ("USE_CUFILE", "0"),
    ),
    "kineto-needs-cupti": ({"torch": "2.14", "toolkit": "12.6", "lacks": "cupti"}, {"lacks": ""}, ("USE_KINETO", "0")),
    "fbgemm-werror": (
        {"torch": "2.14", "gcc": "12.2.0"},
        {"request": {"profile": "quick"}},
        ("CXXFLAGS", "-Wno-error=maybe-uninitialized"),
    ),
    "gloo-lacks-cstdint": ({"torch": "2.8", "gcc": "15.1.0"}, {"torch": "2.9"}, ("CXXFLAGS", "-include cstdint")),
    "gloo-lacks-array": ({"torch": "1.13", "gcc": "12.2.0", **OLD}, {"torch": "2.0"}, ("CXXFLAGS", "-include array")),
    "xnnpack-pointer-types": (
        {"torch": "2.9", "gcc": "14.2.0"},
        {"torch": "2.10"},
        ("CFLAGS", "-Wno-error=incompatible-pointer-types"),
    ),
    "xnnpack-float16": ({"torch": "2.6", "gcc": "13.2.0", **ARM}, {"torch": "2.7"}, ("USE_XNNPACK", "0")),
    "assembler-lacks-avx-vnni": ({"torch": "2.8", "binutils": "2.35"}, {"binutils": "2.36"}, ("USE_XNNPACK", "0")),
    "assembler-lacks-avx512-fp16": (
        {"torch": "2.8", "gcc": "13.2.0", "binutils": "2.37"},
        {"binutils": "2.38"},
        ("USE_XNNPACK", "0"),
    ),
    "assembler-old": ({"torch": "2.8", "binutils": "2.30", **POWER}, {"binutils": "2.36"}, "warning"),
    "gcc-14-crashes-on-arm": ({"torch": "2.10", "gcc": "14.2.0", **ARM}, {"torch": "2.11"}, "error"),
    "gcc-11-crashes-on-sve": (
        {"torch": "2.9", "gcc": "11.5.0", **ARM},
        {"gcc": "11.4.0"},
        ("BUILD_IGNORE_SVE_UNAVAILABLE", "1"),
    ),
    "fbgemm-not-on-arm": ({"torch": "2.10", **ARM}, {"torch": "2.11"}, ("USE_FBGEMM", "0")),
    "onednn-not-on-power": ({"torch": "2.6", **POWER}, {"torch": "2.7"}, ("USE_MKLDNN", "0")),
    "arm-linker-script": (
        {"torch": "2.9", "toolkit": "12.6", **ARM},
        {"torch": "2.10"},
        ("CMAKE_SHARED_LINKER_FLAGS", "-T../cmake/linker_script.ld"),
    ),
    "power-shifts-wrong": ({"torch": "2.7", **POWER}, {"torch": "2.8"}, "warning"),
    "python-3-13-pickling": ({"torch": "2.5", "python": "3.13.0"}, {"torch": "2.6"}, "warning"),
    "mpich-reduce-crashes": ({"mpich": "4.0.2"}, {"mpich": "4.1.2"}, ("MPIR_CVAR_REDUCE_DEVICE_COLLECTIVE", "0")),
}


@pytest.mark.parametrize("limit", limits.table(), ids=lambda limit: limit.id)
def test_a_limit_holds_only_in_its_range(limit):
    meets, way_round, outcome = CASES[limit.id]
    inside, outside = planned(**meets), planned(**meets | way_round)
    assert limit.source
    assert limit.fix
    assert not has_errors(outside.findings), outside.findings
    assert limit.id not in said(outside)
    if isinstance(outcome, str):
        assert said(inside)[limit.id] == outcome
        assert has_errors(inside.findings) == (outcome == "error")
    else:
        name, value = outcome
        assert value in (inside.cmake | inside.env | inside.runtime_env)[name]
        assert value not in (outside.cmake | outside.env | outside.runtime_env).get(name, "")
        assert not has_errors(inside.findings)


def test_an_old_nccl_gives_way_to_a_newer_or_the_bundled_one():
    newer = planned("2.14", toolkit="12.6", nccl="2.18.5 2.24.3")
    assert (newer.nccl.version, said(newer)) == ("2.24.3", {"nccl-replaced": "warning"})
    bundled = planned("2.14", toolkit="12.6", nccl="2.18.5")
    assert (bundled.env["USE_SYSTEM_NCCL"], list(said(bundled))) == ("0", ["nccl-replaced", "nccl-bundled"])
    assert said(planned("2.14", toolkit="12.6", nccl="2.18.5", make=""))["make-missing"] == "error"


def test_a_limit_of_a_release_moves_an_open_choice_to_an_older_one():
    plan = planned(None, SYSTEM_NCCL, toolkit="12.6", nccl="2.21.5")
    assert (plan.source.version, said(plan)) == ("2.12.1", {"older-release": "note"})


def test_another_compiler_or_toolkit_is_taken_if_there_is_one():
    assert planned("2.9", gcc="14.2.0 13.3.0", **ARM).compiler.version == "13.3.0"
    assert planned("2.9", toolkit="12.8 13.0", glibc="2.41").cuda.version == "13.0"


def test_the_glibc_that_counts_is_the_one_that_nvcc_reads():
    clashing = site(toolkit="12.8", glibc="2.41")
    with_own_glibc = replace(clashing, compilers=(replace(clashing.compilers[0], glibc="2.28"),))
    patched = replace(clashing, cuda=(replace(clashing.cuda[0], patched_for_glibc=True),))
    assert said(plan_for(clashing, Request())) == {"cuda-clashes-with-glibc": "error"}
    for healthy in (with_own_glibc, patched, replace(clashing, glibc="")):
        assert said(plan_for(healthy, Request())) == {}
    assert said(plan_for(clashing, Request(settings={"CUDAHOSTCXX": "/conda/bin/g++"}))) == {}


def test_repairs_come_after_the_user_s_flags_and_keep_c_s_apart():
    plan = planned("2.8", {"settings": {"CXXFLAGS": "-g"}}, gcc="15.1.0", environment={"CFLAGS": "-O1"})
    assert plan.env["CFLAGS"] == "-O1 -Wno-error=incompatible-pointer-types"
    assert plan.env["CXXFLAGS"].startswith("-g -Wno-error=maybe-uninitialized")
    assert plan.env["CXXFLAGS"].endswith("-include cstdint")
    assert (plan.origins["CXXFLAGS"], plan.inherited) == ("limit", {"CFLAGS": "-O1"})
    only_c = planned("2.9", gcc="14.2.0", environment={"USE_FBGEMM": "0"})
    assert (only_c.env["CFLAGS"], only_c.env["CXXFLAGS"]) == ("-Wno-error=incompatible-pointer-types", "")


def test_set_has_the_last_word_on_a_switch_and_is_warned():
    plan = planned("2.6", {"settings": {"USE_XNNPACK": "1"}}, gcc="13.2.0", **ARM)
    assert (plan.env["USE_XNNPACK"], said(plan)) == ("1", {"xnnpack-float16": "warning"})


@pytest.mark.parametrize(
    ("facts", "ids"),
    [
        ({}, []),
        ({"torch": "2.14.1"}, []),
        ({"nccl": "2.18.5"}, []),
        ({"torch": "2.14.1+cu126", "nccl": "2.18"}, ["nccl-too-old"]),
        ({"torch": "2.14", "cuda": "12.4.1", "gcc": "14"}, ["cuda-too-old", "compiler-too-new"]),
        ({"torch": "2.12.0", "gcc": "9.4.0", "cudnn": "8.9"}, ["cudnn-too-old", "compiler-too-old"]),
        ({"torch": "2.8.0", "cuda": "12.9.1", "python": "3.13.2"}, []),
        ({"torch": "2.8.0", "cuda": "13.0", "python": "3.14.0"}, ["cuda-too-new", "python-unsupported"]),
        ({"torch": "unknown", "cuda": "x"}, []),
    ],
)
def test_partly_known_facts(facts, ids):
    known = limits.Facts(**facts)
    assert [limit.finding(known).id for limit in limits.broken(known)] == ids


def test_only_quick_leaves_nvcc_s_host_code_unoptimised():
    def flags(profile, toolkit):
        return planned("2.13", {"profile": profile}, toolkit=toolkit).cmake.get("CMAKE_CUDA_FLAGS_MINSIZEREL", "")

    assert flags("quick", "12.6") == "-O0 -DNDEBUG -w"
    assert flags("full", "12.6") == flags("quick", "") == ""


def test_debians_tree_needs_other_packages_with_cuda():
    def packages(toolkit, **settings):
        return set(debian_packages(planned("2.6", {"settings": settings}, toolkit=toolkit)))

    assert packages("") - packages("12.4") == {"libgloo-dev", "libtensorpipe-dev"}
    with_cuda = {"libgloo-cuda-dev", "libtensorpipe-cuda-dev", "libcutlass-dev"}
    assert packages("12.4", USE_CUDNN="0") - packages("") == with_cuda
    assert packages("12.4") - packages("") == with_cuda | {"libcudnn-frontend-dev"}


class TestOptionalLibraries:
    def test_each_is_on_and_pinned_or_off(self):
        plan = planned("2.13", toolkit="12.6", magma="2.9.0", nvshmem="3.3.9")
        assert [title for title, file in plan.optional_libraries.items() if not file] == ["cuSPARSELt", "cuDSS"]
        switches = ("USE_CUFILE", "USE_CUSPARSELT", "USE_CUDSS", "USE_NVSHMEM", "USE_MAGMA")
        assert [plan.cmake[name] for name in switches] == ["ON", "OFF", "OFF", "ON", "ON"]
        assert plan.cmake["MAGMA_LIBRARIES"] == "/sw/magma/lib/libmagma.so"
        assert plan.cmake["NVSHMEM_DEVICE_LIB"] == "/sw/nvshmem/lib/libnvshmem_device.a"
        assert "-Wl,-rpath,/sw/magma/lib" in plan.cmake["CMAKE_SHARED_LINKER_FLAGS"]

    def test_one_that_the_release_or_the_user_does_not_want_stays_out(self):
        plan = planned("2.6", {"settings": {"USE_MAGMA": "0"}}, toolkit="12.6", magma="2.9.0", lacks="cupti")
        assert not any(plan.optional_libraries.values())
        assert (plan.env["USE_CUFILE"], plan.env["USE_MAGMA"], plan.cmake["LIBKINETO_NOCUPTI"]) == ("0", "0", "ON")
        assert "USE_KINETO" not in plan.cmake

    def test_one_that_was_asked_for_must_be_there(self):
        plan = planned("2.13", {"settings": {"USE_CUDSS": "1"}}, toolkit="12.6")
        assert said(plan) == {"optional-library-missing": "error"}

    def test_one_for_another_cuda_is_left_out(self):
        with_magma = site(toolkit="12.6", magma="2.9.0")
        for_11 = tuple(replace(each, cuda_major="11") for each in with_magma.optional_libraries if each.name == "magma")
        plan = plan_for(replace(with_magma, optional_libraries=for_11), Request(torch="2.9"))
        assert (plan.env["USE_MAGMA"], said(plan)) == ("0", {"optional-library-mismatch": "note"})

    def test_an_older_site_file_does_not_tell(self):
        plan = plan_for(replace(site(toolkit="12.2", **POWER), optional_libraries=None), Request(torch="2.8"))
        assert (plan.env["USE_CUFILE"], said(plan)) == ("0", {"optional-libraries-unknown": "note"})
