"""The checks around a compile, each given a small made-up work folder."""

import io
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.command import script
from tests.fixtures.sites import library, write
from tests.plan.test_inherited import SITE
from tests.plan.test_properties import plan_for
from tests.source.test_fetch import commit_all
from tests.standin.trees import make_tree
from torchbuild import smoke, source
from torchbuild.build import (
    Options,
    Outcome,
    Progress,
    cmake_cache,
    configure,
    from_source,
    gate,
    hooks,
    link_check,
    preflight,
    toolchain,
    wheel,
)
from torchbuild.build.context import Context
from torchbuild.build.workspace import Workspace
from torchbuild.model import Cuda, Failure, Request, Step, UsageError
from torchbuild.plan import resolve

PLAN = plan_for(SITE, Request(torch="2.6.0", cuda="none"))
BARE = replace(PLAN, mpi=None, cmake={}, env={})
WITH_CUDA = replace(BARE, cuda=Cuda("12.6", "/opt/cuda"))


@pytest.fixture
def context_for(tmp_path):
    work = Workspace(tmp_path / "work")
    with work.claimed():
        work.ledger.fresh(work.tree)
        yield lambda plan: Context(work, Options(work.root), Outcome(plan, SITE), Progress(), io.StringIO())


def refusal(function, *arguments):
    with pytest.raises(Failure) as caught:
        function(*arguments)
    return caught.value.findings[0]


def ids(findings):
    return [finding.id for finding in findings]


@pytest.mark.parametrize(
    ("changes", "cache", "id"),
    [
        (
            {"cmake": {"CMAKE_CUDA_COMPILER": "/opt/cuda/bin/nvcc"}},
            "CMAKE_CUDA_COMPILER:STRING=/x/nvcc",
            "gate-cuda-mixed",
        ),
        ({"cmake": {"NCCL_LIBRARIES": "/a/libnccl.so"}}, "NCCL_LIBRARIES:FILEPATH=/b/libnccl.so", "gate-nccl-mixed"),
        ({"cmake": {"CUDNN_INCLUDE_PATH": "/a"}}, "CUDNN_INCLUDE_PATH:PATH=/b", "gate-cudnn-mixed"),
        ({}, "CUDA_cublas_LIBRARY:FILEPATH=/other/libcublas.so", "gate-cuda-mixed"),
        ({"cmake": {"USE_NCCL": "OFF"}}, "USE_NCCL:BOOL=ON", "gate-switch-on"),
        (
            {"compiler": replace(PLAN.compiler, family="clang")},
            "OpenMP_libomp_LIBRARY:FILEPATH=/usr/lib/libgomp.so",
            "gate-openmp-mismatch",
        ),
    ],
)
def test_the_gate_blames_the_part_that_is_wrong(tmp_path, changes, cache, id):
    write(tmp_path / "CMakeCache.txt", f"// a comment\n{cache}\n")
    (finding,) = gate.check(replace(WITH_CUDA, **changes), tmp_path, [])
    assert (finding.id, finding.evidence, finding.line) == (id, cache, 2)


def test_the_gate_needs_a_cache(tmp_path):
    assert ids(gate.check(BARE, tmp_path, [])) == ["gate-no-cache"]


def test_the_gate_says_which_optional_libraries_are_linked(tmp_path):
    write(tmp_path / "CMakeCache.txt", "USE_NVSHMEM:BOOL=ON\n")
    write(hooks.report_file(tmp_path), "kernel_paths 1\n")
    write(
        tmp_path / "build.ninja",
        "  LINK_LIBRARIES = -L/opt/libmagma/lib /c/libcusparseLt.so.0 -lcufile /c/libcusparse.so\n",
    )
    (finding,) = gate.check_source_build(WITH_CUDA, tmp_path, [])
    assert finding.id == "gate-optional-libraries"
    assert "go in: cuFile, cuSPARSELt. Left out: CUPTI, cuDSS, NVSHMEM, MAGMA." in finding.cause
    planned = replace(WITH_CUDA, optional_libraries={"NVSHMEM": "/n/libnvshmem_host.so.3", "MAGMA": ""})
    assert ids(gate.check_source_build(planned, tmp_path, [])) == ["gate-library-dropped", "gate-optional-libraries"]
    unwanted = replace(WITH_CUDA, cmake={"USE_CUFILE": "OFF"})
    assert ids(gate.check_source_build(unwanted, tmp_path, []))[0] == "gate-switch-on"


LINKS = """
cmake_minimum_required(VERSION 3.18)
project(Links C)
find_library(PIPE_LIBRARY no_such_pipe)
add_library(pipe SHARED IMPORTED)
set_property(TARGET pipe PROPERTY IMPORTED_LOCATION "${PIPE_LIBRARY}")
add_library(torch_cuda SHARED a.c)
target_link_directories(torch_cuda PRIVATE site)
target_link_libraries(torch_cuda m pipe of_the_site no_such_gloo)
add_library(never_built SHARED EXCLUDE_FROM_ALL a.c)
target_link_libraries(never_built no_such_other)
"""


def test_the_gate_finds_what_the_last_link_would_miss(tmp_path):
    write(tmp_path / "CMakeLists.txt", LINKS)
    write(tmp_path / "a.c")
    library(tmp_path / "site/libof_the_site.so", "int f;")
    subprocess.run(["cmake", "-GNinja", "-S", tmp_path, "-B", tmp_path / "build"], check=True, capture_output=True)
    plan = replace(BARE, compiler=replace(PLAN.compiler, cxx="g++"))
    unfound, unlinkable = link_check.missing_libraries(plan, tmp_path / "build")
    assert (unfound.id, unfound.evidence) == ("gate-library-missing", "PIPE_LIBRARY-NOTFOUND")
    assert "cannot find -lno_such_gloo" in unlinkable.evidence


def test_another_c_library_on_the_link_path_is_found_before_the_compile(tmp_path):
    write(tmp_path / "sysroot/libm.so", "GROUP ( /absent/libm.so.6 )")
    write(tmp_path / "build.ninja", f"build lib/libtorch_cuda.so: CXX_LINKER_x\n  LINK_PATH = -L{tmp_path}/sysroot\n")
    (found,) = link_check.missing_libraries(replace(BARE, compiler=replace(PLAN.compiler, cxx="g++")), tmp_path)
    assert (found.id, "/absent/libm.so.6" in found.evidence) == ("gate-library-missing", True)


def test_a_hook_that_found_nothing_to_do_is_reported(tmp_path):
    write(hooks.report_file(tmp_path), "kernel_paths 0\nmpi_scope 0\n")
    assert ids(hooks.check(PLAN, tmp_path)) == ["gate-mpi-unscoped"]
    assert "(unity)" in hooks.check(replace(PLAN, batched=True), tmp_path)[0].cause


VALUES = st.text(st.characters(min_codepoint=32, max_codepoint=0x2FFF, exclude_categories=["C"]), max_size=30)


@given(st.binary(max_size=200))
def test_any_bytes_can_be_read_as_a_cache(tmp_path_factory, content):
    file = tmp_path_factory.getbasetemp() / "any-cache.txt"
    file.write_bytes(b"FIRST:BOOL=ON\n" + content + b"\nLAST:STRING=a=b:c\n")
    cache = cmake_cache.read(file)
    assert (cache["FIRST"].line, cache["LAST"].kind, cache["LAST"].value) == (1, "STRING", "a=b:c")


@given(st.dictionaries(st.from_regex(r"[A-Za-z_][A-Za-z0-9_.+-]{0,9}", fullmatch=True), VALUES))
def test_a_cache_reads_back_as_it_was_written(tmp_path_factory, values):
    file = tmp_path_factory.getbasetemp() / "written-cache.txt"
    file.write_text("".join(f"//help: a=b\n{name}:STRING='{value}'\n\n" for name, value in values.items()))
    assert {name: entry.value for name, entry in cmake_cache.read(file).items()} == values


def test_a_failed_preparation_is_named(context_for):
    context = context_for(replace(BARE, preparation=(Step("regenerate a header", ("false",)),)))
    finding = refusal(configure.configure, context, os.environ)
    assert (finding.id, finding.cause) == ("preparation-failed", "Could not regenerate a header.")


def test_a_secret_is_not_stored_with_the_plan(context_for):
    context = context_for(replace(BARE, env={"HF_TOKEN": "a-long-secret"}))
    context.work.build_dir.mkdir()
    configure.accept(context)
    assert json.loads((context.work.build_dir / "torchbuild-plan.json").read_text())["HF_TOKEN"].startswith("sha256:")


@pytest.mark.parametrize(
    ("cmake", "id"),
    [
        ("exit 1", "cmake-broken"),
        ("echo cmake version 3.2.1", "cmake-too-old"),
        ('[ "$1" = --version ] && echo cmake version 4.0.0', "preflight-failed"),
    ],
)
def test_preflight_names_a_tool_that_does_not_work(context_for, tmp_path, cmake, id):
    env = {"PATH": str(script(tmp_path / "bin/cmake", cmake).parent)}
    assert refusal(preflight.check, context_for(BARE), env).id == id


def for_real_mpi(context_for, mpich, *, in_allocation, launcher=None):
    mpi = replace(PLAN.mpi, flavor="mpich", abi="mpich", library=mpich.library, launcher=mpich.mpiexec)
    context = context_for(replace(BARE, mpi=mpi))
    context.outcome.site = replace(SITE, scheduler="slurm", in_allocation=in_allocation)
    context.options = replace(context.options, smoke_options=smoke.Options(launcher=launcher))
    return context, mpi


@pytest.mark.rig
def test_in_an_allocation_ranks_get_the_tests_own_time_limit(context_for, mpich, monkeypatch):
    monkeypatch.setattr(preflight, "_SHORT_WAIT_SECONDS", 0.001)
    monkeypatch.setattr(preflight.world, "dies_of_float16", lambda *_: [])  # Debian 12's does: see test_float16.py
    assert preflight._check_ranks(*for_real_mpi(context_for, mpich, in_allocation=True)) == []


@pytest.mark.rig
@pytest.mark.parametrize(("in_allocation", "severity"), [(True, "error"), (False, "warning")])
def test_an_mpi_that_does_not_run_stops_the_build_except_on_a_login_node(
    context_for, mpich, tmp_path, in_allocation, severity
):
    launcher = str(script(tmp_path / "bin/mpiexec", "echo no MPI jobs here; exit 1"))
    found = preflight._check_ranks(*for_real_mpi(context_for, mpich, in_allocation=in_allocation, launcher=launcher))[0]
    assert (found.id, found.severity, found.evidence) == ("mpi-does-not-run", severity, "no MPI jobs here")


@pytest.mark.parametrize(
    ("mpi", "code", "id"),
    [
        (PLAN.mpi, "int gone(void); int probe(void) { return gone(); }", "mpi-does-not-load"),
        (None, "int gone(void); int probe(void) { return gone(); }", "preflight-failed"),
        (PLAN.mpi, '#include <stdio.h>\nint probe(void) { return puts(" library=/other"); }', "mpi-library-swapped"),
    ],
)
def test_preflight_asks_the_loader(context_for, tmp_path, mpi, code, id):
    context = context_for(replace(PLAN, mpi=mpi, python=replace(PLAN.python, executable=sys.executable)))
    (found,) = preflight._check_loading(context, library(tmp_path / "libprobe.so", code))
    assert (found.id, "undefined symbol: gone" in found.evidence) == (id, "gone" in code)


def test_another_revision_than_the_records_is_a_warning(context_for, tmp_path):
    context = context_for(BARE)
    context.options = replace(context.options, recorded_revision="0123abc")
    from_source._revision(context, replace(PLAN.source, kind="folder", location=str(tmp_path)))
    assert ids(context.outcome.findings) == ["source-differs"]


def test_architectures_are_spelt_for_cmake():
    assert preflight.cmake_architectures("8.0;8.6+PTX;9.0a;10.0") == ["80-real", "86", "90a-real", "100-real"]


@pytest.mark.rig
def test_the_real_nvcc_builds_a_kernel_and_links_nccl_and_cudnn(context_for, tmp_path):
    """The libraries, and the header of cuBLAS, are stand-ins."""
    nvcc = Path("/usr/local/cuda/bin/nvcc")
    if not (nvcc.exists() and shutil.which("cmake")):
        pytest.skip("needs nvcc in /usr/local/cuda, and cmake")
    write(tmp_path / "include/cublas_v2.h")
    write(tmp_path / "include/nccl.h", 'extern "C" int ncclGetVersion(int*);')
    write(tmp_path / "include/cudnn.h", 'extern "C" int cudnnGetVersion();')
    library(tmp_path / "libnccl.so", "int ncclGetVersion(int* version) { return 0; }")
    library(tmp_path / "libcudnn.so", "int somethingElse() { return 0; }")
    cache = {
        "CMAKE_CUDA_COMPILER": str(nvcc),
        **dict.fromkeys(["USE_CUDA", "USE_SYSTEM_NCCL", "USE_CUDNN"], "ON"),
        **dict.fromkeys(["NCCL_INCLUDE_DIRS", "CUDNN_INCLUDE_PATH"], str(tmp_path / "include")),
        "NCCL_LIBRARIES": str(tmp_path / "libnccl.so"),
        "CUDNN_LIBRARY_PATH": str(tmp_path / "libcudnn.so"),
    }
    context = context_for(replace(BARE, cmake=cache, reasons=dict.fromkeys(cache, "a test")))
    env = toolchain.for_compiling(context) | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

    def check(architectures):
        context.outcome.plan = replace(context.plan, env={"TORCH_CUDA_ARCH_LIST": architectures})
        preflight.check_cuda(context, env, tmp_path / "probe")

    assert "cudnnGetVersion" in refusal(check, "8.0").evidence
    library(tmp_path / "libcudnn.so", "int cudnnGetVersion() { return 0; }")
    check("8.0")
    finding = refusal(check, "8.0;9.9")
    assert (finding.id, "compute_99" in finding.evidence, "8.0, 9.9" in finding.cause) == (
        "preflight-failed",
        True,
        True,
    )


def test_temporary_files_leave_a_folder_that_is_too_small(context_for, monkeypatch):
    context = context_for(BARE)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=2**40))
    assert wheel.room_for_temporary_files(context) == {}
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=2**28))
    moved = Path(wheel.room_for_temporary_files(context)["TMPDIR"])
    assert (moved.is_dir(), moved.is_relative_to(context.work.root)) == (True, True)
    assert ids(context.outcome.findings) == ["tmpdir-moved"]


@pytest.mark.parametrize(
    ("place", "run_path", "found"),
    [
        ("stage/torch/lib", "$ORIGIN", []),
        ("stage/torch/lib", "/nowhere", ["wheel-run-path"]),
        ("work", "{folder}", ["wheel-run-path"]),
        ("module", "/nowhere", ["wheel-needs-module"]),
    ],
)
def test_a_wheel_must_find_its_libraries_by_itself(tmp_path, place, run_path, found):
    needed = tmp_path / place / "libneeded.so"
    library(needed, "int f() { return 0; }")
    user = write(tmp_path / "stage/torch/lib/libtorch_cpu.so")
    link = ["cc", "-shared", "-Wl,--no-as-needed", needed, f"-Wl,-rpath,{run_path.format(folder=needed.parent)}"]
    subprocess.run([*link, "-o", user], check=True)
    assert ids(wheel.check_libraries(tmp_path / "stage", BARE, tmp_path / "work")) == found


@pytest.mark.parametrize(
    ("kind", "location", "prerelease"),
    [
        ("folder", "{tree}", "a0"),
        ("git", "https://example.org/pytorch.git#main", "a0"),
        ("git", "https://example.org/pytorch.git#v2.14.0-rc1", "a0"),
        ("git", "https://example.org/pytorch.git#v2.14.0", ""),
        ("archive", "/downloads/pytorch-v2.14.0.tar.gz", ""),
        ("folder", "/downloads/pytorch-v2.14.0/", ""),
    ],
)
def test_a_tree_keeps_its_own_version_unless_it_is_named_as_the_release(tmp_path, kind, location, prerelease):
    tree = make_tree(tmp_path / "pytorch", "forwarding", "2.14.0a0")
    found = source.inspect(tree, kind, location.format(tree=tree))
    assert resolve(SITE, found, Request()).version == f"2.14.0{prerelease}+mpi"
    assert (found.era, "scikit-build" in " ".join(found.build_requirements)) == ("forwarding", False)


def test_a_checkout_of_the_releases_tag_is_the_release(tmp_path):
    tree = make_tree(tmp_path / "pytorch", version="2.6.0a0")
    commit_all(tree)
    subprocess.run(["git", "-C", tree, "tag", "-f", "v2.6.0"], check=True)
    assert source.inspect(tree, "folder", str(tree)).prerelease == ""


def test_a_folder_without_a_version_is_no_source(tmp_path):
    with pytest.raises(UsageError) as caught:
        source.inspect(tmp_path, "folder", str(tmp_path))
    assert ids(caught.value.findings) == ["bad-source"]
