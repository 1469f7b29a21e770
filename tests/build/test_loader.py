"""Libraries that the loader would take in place of those that torch is built with."""

import subprocess

import pytest

from tests.build.test_standin import build
from tests.command import clean_env, torchbuild
from tests.fixtures.sites import library, write
from tests.standin.trees import make_tree
from torchbuild.build import resources

pytestmark = pytest.mark.rig
WAITS_AS_PYTORCH_DOES = """
#include <condition_variable>
void wait_for(std::condition_variable& signal, std::unique_lock<std::mutex>& lock) { signal.wait(lock); }
"""


@pytest.fixture
def conda(old_conda, tmp_path):
    subprocess.run([f"{old_conda}/bin/python", "-m", "venv", "--without-pip", tmp_path / "my env"], check=True)
    make_tree(tmp_path / "pytorch", "scikit-build")
    (tmp_path / "pytorch/torch/csrc/cpu_waits.cpp").write_text(WAITS_AS_PYTORCH_DOES)
    return old_conda


def test_a_torch_that_loads_only_if_imported_first_is_warned_of_from_preflight_on(conda, openmpi, tmp_path):
    run = build(tmp_path, "--mpi", openmpi.mpicc)
    assert (run.status, run.json["verified"], run.ids.count("libstdcxx-too-old")) == (0, True, 1), run.err
    assert f"conda update -p {conda} " in run.finding("libstdcxx-too-old")["fix"]
    assert "is too old for this build" in run.err.partition("preflight done")[0]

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


def test_the_addon_is_only_warned_since_torch_is_loaded_before_it(conda, openmpi, tmp_path):
    places = ["--workdir", tmp_path / "work", "--prefix", tmp_path / "my env"]
    run = torchbuild("build", "--addon", "--configure-only", "--mpi", openmpi.mpicc, *places, "--json")
    found = run.finding("libstdcxx-too-old")
    assert (run.status, found["severity"], "NumPy" in found["cause"]) == (0, "warning", True), run.err


def test_another_libtorch_on_the_loaders_path_stops_the_build_only_where_it_would_be_loaded(openmpi, tmp_path):
    make_tree(tmp_path / "pytorch", "scikit-build")
    other = {"LD_LIBRARY_PATH": library(tmp_path / "libtorch/lib/libc10.so").parent}
    run = build(tmp_path, "--mpi", openmpi.mpicc, env=other)
    assert (run.status, run.ids[0], list(run.json["stages"])[-1]) == (1, "other-libtorch", "preflight"), run.err
    run = build(tmp_path, "--mpi", openmpi.mpicc, env=other | {"LDFLAGS": "-Wl,--disable-new-dtags"})
    assert (run.status, run.json["verified"]) == (0, True), run.err


def test_the_installed_torchs_folder_on_the_loaders_path_is_kept_from_the_new_ones_test(openmpi, tmp_path):
    make_tree(tmp_path / "pytorch", "scikit-build")
    assert build(tmp_path, "--mpi", openmpi.mpicc).status == 0
    (installed,) = (tmp_path / "my env/lib").glob("python*/site-packages/torch/lib")
    emptied = library(installed / "libc10.so")
    other = library(tmp_path / "libtorch/lib/libc10.so")
    run = build(tmp_path, "--mpi", openmpi.mpicc, env={"LD_LIBRARY_PATH": emptied.parent})
    assert (run.status, run.json["verified"]) == (0, True), run.err

    run = torchbuild(
        "test", "--python", tmp_path / "my env/bin/python", "--json", env={"LD_LIBRARY_PATH": other.parent}
    )
    assert (run.status, run.ids) == (1, ["torch-import-failed", "other-libtorch"])


def test_a_torch_that_conda_owns_is_warned_of(tmp_path):
    write(tmp_path / "conda-meta/pytorch-lightning-2.6.0-pyhcf101f3_0.json")
    assert resources.check_condas_torch(tmp_path) == []
    for name in ("pytorch-2.14.1-cpu_mkl_py313_h7b4a8e5_100", "libtorch-2.14.1-cpu_mkl_hc3c961d_100"):
        write(tmp_path / f"conda-meta/{name}.json")
    (found,) = resources.check_condas_torch(tmp_path)
    assert (found.id, found.severity) == ("torch-from-conda", "warning")
    assert f"conda remove -p {tmp_path} --force pytorch libtorch;" in found.fix


def system_libstdcxx():
    return subprocess.check_output(["g++", "-print-file-name=libstdc++.so.6"], text=True).strip()
