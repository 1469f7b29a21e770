"""The gate's reading of the search order, held against the real compiler's."""

import json
import shlex
import subprocess

import pytest

from tests.command import clean_env
from tests.fixtures.sites import write
from torchbuild.build import shadowed_headers

OWN = "../third_party/pybind11/include"


@pytest.mark.parametrize(
    ("flags", "variables", "is_shadowed"),
    [
        (["-isystem", OWN], [], False),
        (["-isystem", "{other}", "-isystem", OWN], [], True),
        (["-isystem", OWN, "-isystem", "{other}"], [], False),
        (["-isystem", OWN], ["CPATH"], True),
        ([f"-I{OWN}"], ["CPATH"], False),
        (["-isystem", OWN], ["CPLUS_INCLUDE_PATH"], False),
        (["-isystem", OWN], ["CPATH", "CPLUS_INCLUDE_PATH"], False),
    ],
)
def test_it_warns_just_where_the_compiler_takes_the_installed_header(tmp_path, flags, variables, is_shadowed):
    build, other = tmp_path / "tree/build", tmp_path / "conda/include"
    source = write(build / "a.cpp", "#include <pybind11/pybind11.h>\n")
    write(build / OWN / "pybind11/pybind11.h", "bundled")
    write(other / "pybind11/pybind11.h", "installed")
    argv = ["g++", *(flag.format(other=other) for flag in flags), "-E", str(source)]
    write(build / "compile_commands.json", json.dumps([{"file": str(source), "command": shlex.join(argv)}]))
    env = clean_env(**dict.fromkeys(variables, other))

    assert ("\ninstalled" in subprocess.check_output(argv, cwd=build, env=env, text=True)) == is_shadowed
    found = [(each.id, f"pybind11 from {other}," in each.cause) for each in shadowed_headers.check(build, env)]
    assert found == ([("gate-header-shadowed", True)] if is_shadowed else [])


def test_a_library_that_the_tree_takes_from_the_system_is_no_shadow(tmp_path):
    write(tmp_path / "usr/pybind11/pybind11.h")
    command = f"g++ -I{OWN} -isystem {tmp_path}/usr -c a.cpp"
    write(tmp_path / "tree/build/compile_commands.json", json.dumps([{"file": "a.cpp", "command": command}]))
    assert list(shadowed_headers.check(tmp_path / "tree/build", {})) == []
