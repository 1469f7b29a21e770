"""The quick profile's flags for nvcc, through the real CMake. Nothing is compiled, so g++ stands in for nvcc."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.fixtures.sites import write
from tests.plan.test_limits import planned
from torchbuild.build import hooks

SOURCES = "a.cu b.cu alone.cu RowwiseScaledMM.cu host.cpp"
PROJECT = f"""
cmake_minimum_required(VERSION 3.19)
project(torch CXX)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_library(torch_cuda SHARED {SOURCES})
set_source_files_properties({SOURCES} ${{CMAKE_BINARY_DIR}}/torchbuild/group.cu PROPERTIES LANGUAGE CXX)
"""


@pytest.mark.parametrize(
    ("request_", "lowered"),
    [
        ({"profile": "quick"}, {"group.cu", "alone.cu"}),
        ({"profile": "quick", "settings": {"CMAKE_CUDA_FLAGS": "-Xcicc -O2"}}, set()),
        ({"profile": "lean"}, set()),
    ],
)
def test_only_quick_lowers_the_level_and_never_twice_nor_for_cutlass(tmp_path, request_, lowered):
    plan, build = planned("2.14", request_, toolkit="12.6"), tmp_path / "build"
    for name in (*SOURCES.split(), "build/torchbuild/group.cu"):
        write(tmp_path / name)
    write(tmp_path / "CMakeLists.txt", PROJECT)
    write(build / "torchbuild/batches.cmake", "torchbuild_batch(torch_cuda group.cu a.cu b.cu)")
    write(tmp_path / "hooks.cmake", hooks.script(plan))
    subprocess.run(["cmake", "-S", tmp_path, "-B", build, f"-DCMAKE_TOOLCHAIN_FILE={tmp_path}/hooks.cmake"], check=True)
    commands = json.loads((build / "compile_commands.json").read_text())
    assert {Path(each["file"]).name for each in commands if "-Xcicc=-O1 -Xptxas=-O0" in each["command"]} == lowered
    assert [finding for finding in hooks.check(plan, build) if finding.severity == "error"] == []
