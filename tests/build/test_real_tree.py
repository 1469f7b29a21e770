"""Debian's real PyTorch 2.6.0, as far as the gate, as a user who is not root."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.command import Run
from tests.rigs.installs import unavailable

pytestmark = [pytest.mark.rig, pytest.mark.root]
BUILD = "torchbuild build --with-mpi --source debian --profile quick --configure-only --workdir gate-test --json"

# An MPI whose header objects to a macro that only PyTorch's own CMake defines.
MAKE_OLD_ABI_MPI = r"""
rm -rf old-mpi; mkdir -p old-mpi/bin old-mpi/include
cat > old-mpi/include/mpi.h <<END
#if _GLIBCXX_USE_CXX11_ABI
#error "this MPI needs the old C++ ABI"
#endif
#include "$HOME/old-mpi/include/real.h"
END
cp /opt/site/openmpi/include/mpi.h old-mpi/include/real.h
cp /opt/site/openmpi/include/mpi_portable_platform.h old-mpi/include
printf '#!/bin/sh\necho cc -I%s/old-mpi/include -L/opt/site/openmpi/lib -lmpi\n' "$HOME" > old-mpi/bin/mpicc
chmod +x old-mpi/bin/mpicc
ln -s /opt/site/openmpi/bin/mpiexec old-mpi/bin
"""


@pytest.fixture(scope="module")
def in_debian(as_root):
    if not shutil.which("apt-get"):
        unavailable("needs apt, to make a Debian 13 root")

    def run(commands):
        rig = Path(__file__).parents[1] / "rigs/debian13"
        done = subprocess.run([rig, "sh", "-ec", commands], capture_output=True, text=True)
        return Run(done.returncode, done.stdout, done.stderr)

    made = run("rm -rf gate-test; [ $(id -u) != 0 ]")
    assert made.status == 0, made.err
    yield run
    run("rm -rf gate-test old-mpi")


def test_a_good_mpi_passes_the_gate(in_debian):
    run = in_debian(f"WITH_DISTRIBUTED=1 {BUILD}")
    assert run.status == 0, run.err
    assert list(run.json["stages"]) == ["source", "environment", "preflight", "configure", "gate"]
    assert (run.json["plan"]["version"], run.json["plan"]["mpi"]["prefix"]) == ("2.6.0+mpi", "/opt/site/openmpi")
    entries = json.loads(in_debian("cat gate-test/source/build/compile_commands.json").out)
    with_mpi = {Path(each["file"]).name: each["command"] for each in entries if "/opt/site/openmpi" in each["command"]}
    assert set(with_mpi) == {"ProcessGroup.cpp", "ProcessGroupMPI.cpp", "init.cpp"}
    assert "-DUSE_C10D_MPI" in with_mpi["ProcessGroupMPI.cpp"]


def test_the_gate_stops_an_mpi_that_passes_preflight_and_that_pytorch_drops(in_debian):
    run = in_debian(f"{MAKE_OLD_ABI_MPI}\n{BUILD} --mpi old-mpi")
    assert (run.status, list(run.json["stages"])[-1], run.ids[0]) == (1, "gate", "gate-mpi-dropped"), run.err
    assert "Could NOT find MPI_CXX" in run.finding("gate-mpi-dropped")["cause"]
    assert "this MPI needs the old C++ ABI" in run.finding("gate-mpi-dropped")["evidence"]


def test_clang_leaves_unoptimised_only_the_functions_that_register(in_debian):
    def unoptimised_in(name):
        entries = json.loads(in_debian("cat gate-test/source/build/compile_commands.json").out)
        (entry,) = (each for each in entries if each["file"].endswith(name))
        run = in_debian(f"cd {entry['directory']}; {entry['command']} -S -emit-llvm -o -")
        assert (run.status, "torch_cpu" in entry["command"]) == (0, True), run.err
        groups = re.findall(r"^attributes (#\d+) = .* optnone ", run.out, re.MULTILINE)
        functions = re.findall(r"^define .*?@(\w+)\(.* (#\d+) ", run.out, re.MULTILINE)
        assert len(functions) > 10
        return [function for function, group in functions if group in groups]

    lean = BUILD.replace("quick", "lean --set CC=clang-19 --set CXX=clang++-19")
    generate = "PATH=$HOME/gate-test/env/bin:$PATH ninja -C gate-test/source/build ATEN_CPU_FILES_GEN_TARGET"
    run = in_debian(f"{lean}\n{generate}")
    assert run.status == 0, run.err
    (function,) = unoptimised_in("/RegisterZeroTensor.cpp")
    assert "TORCH_LIBRARY_IMPL_init_aten_ZeroTensor" in function

    assert in_debian(f"{lean} --no-shortcuts").status == 0
    assert unoptimised_in("/RegisterZeroTensor.cpp") == []


# The first file of a batch, the second, and the name that the second must not get from the first.
LEAKS = [
    ("namespace n { namespace { int v; } }", "static int v; namespace n { int f() { return v; } }", "v"),
    ('#include "more.h"', "int g(double); template <class T> int f(T x) { return g(x); } int h = f(1);", "g"),
    ("namespace n { using T = long; }", "using T = int; namespace n { T x; }", "T"),
    ("#define FAST", "#ifdef FAST\n#endif", "FAST"),
    ('#include "more.h"', '#include "more.h"\nint f() { return g(1); }', None),
]


def test_the_audit_fails_each_kind_of_leak_and_passes_what_a_file_includes_itself(in_debian):
    def writing(name, text):
        return f"printf '%s\\n' {shlex.quote(text)} > {name}\n"

    plugin = writing("audit.cpp", (Path(__file__).parents[2] / "tools/batches/audit.cpp").read_text())
    plugin += "clang++-19 -shared -fPIC $(llvm-config-19 --cxxflags) audit.cpp -o audit.so"
    made = in_debian(f"mkdir -p audit-test; cd audit-test\n{plugin}")
    assert made.status == 0, made.err
    for first, second, name in LEAKS:
        files = {"a.cpp": first, "b.cpp": second, "more.h": "#pragma once\nint g(int);"}
        files["batch.cpp"] = '#include "a.cpp"\n#include "b.cpp"'
        compile = "clang++-19 -fsyntax-only -fplugin=./audit.so batch.cpp"
        run = in_debian("cd audit-test\n" + "".join(writing(*file) for file in files.items()) + compile)
        leaked = re.findall(r"b.cpp:.* only this batch lets the file see '(?:.*::)?(\w+)'", run.err)
        assert (run.status, leaked) == ((1, [name]) if name else (0, [])), run.err
