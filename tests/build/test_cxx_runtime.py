"""A real conda Python, whose environment has a libstdc++ that is older than the system's gcc."""

import subprocess

import pytest

from tests.build.test_standin import build
from tests.command import clean_env, torchbuild
from tests.rigs import installs
from tests.standin.trees import make_tree

pytestmark = pytest.mark.rig
WAITS_AS_PYTORCH_DOES = """
#include <condition_variable>
void wait_for(std::condition_variable& signal, std::unique_lock<std::mutex>& lock) { signal.wait(lock); }
"""


@pytest.fixture
def conda(tmp_path):
    prefix = installs.conda_prefix("conda-old-libstdcxx", "python=3.11", "libstdcxx-ng<12")
    subprocess.run([f"{prefix}/bin/python", "-m", "venv", "--without-pip", tmp_path / "my env"], check=True)
    make_tree(tmp_path / "pytorch", "scikit-build")
    (tmp_path / "pytorch/torch/csrc/cpu_waits.cpp").write_text(WAITS_AS_PYTORCH_DOES)
    return prefix


def test_a_torch_that_loads_only_if_imported_first_is_warned_of_from_preflight_on(conda, openmpi, tmp_path):
    run = build(tmp_path, "--mpi", openmpi.mpicc)
    assert (run.status, run.json["verified"], run.ids.count("libstdcxx-too-old")) == (0, True, 1), run.err
    assert f"conda update -p {conda} " in run.finding("libstdcxx-too-old")["fix"]
    assert "older than the compiler's" in run.err.partition("preflight done")[0]

    python = tmp_path / "my env/bin/python"
    after_numpy = [python, "-Ic", "import ctypes; ctypes.CDLL('libstdc++.so.6'); import torch"]
    assert "GLIBCXX" in subprocess.run(after_numpy, env=clean_env(), capture_output=True, text=True).stderr
    assert torchbuild("test", "--python", python, "--json").finding("libstdcxx-too-old")["severity"] == "warning"
    cured = torchbuild("test", "--python", python, "--json", env={"LD_PRELOAD": system_libstdcxx()})
    assert (cured.status, "libstdcxx-too-old" in cured.ids) == (0, False)


def test_a_torch_that_would_never_load_is_not_compiled(conda, openmpi, tmp_path):
    # As with Red Hat's linker, the run path of Python itself then counts for every library.
    run = build(tmp_path, "--mpi", openmpi.mpicc, env={"LDFLAGS": "-Wl,--disable-new-dtags"})
    assert (run.status, run.ids[0], list(run.json["stages"])[-1]) == (1, "libstdcxx-too-old", "preflight"), run.err


def system_libstdcxx():
    return subprocess.check_output(["g++", "-print-file-name=libstdc++.so.6"], text=True).strip()
