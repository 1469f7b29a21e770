"""The add-on is safe to have installed."""

import os

import pytest

from tests.addon.stage import REBUILD_COMMAND

pytestmark = pytest.mark.rig

START = "import torch.distributed as dist; print('imported', flush=True); dist.init_process_group('mpi')"


def test_importing_torch_offers_mpi_and_loads_none(on_openmpi):
    program = "import torch; print(torch.distributed.is_mpi_available(), open('/proc/self/maps').read())"
    job = on_openmpi.alone("-c", program)
    assert job.stdout.startswith("True"), job.output
    assert "libmpi" not in job.stdout
    assert "torchbuild_mpi" not in job.stdout


def test_one_process_alone_is_fine(on_openmpi):
    job = on_openmpi.alone("-c", f"{START}; dist.barrier(); print(dist.get_world_size())")
    assert (job.status, job.stdout.split(), job.stderr) == (0, ["imported", "1"], "")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"torch_version": "2.5.0"}, "was built for torch 2.5.0, but torch 2.13.0"),
        ({"torch_commit": "0000"}, "another build of torch"),
        ({"mpi_library": "/gone/libmpi.so.40"}, "/gone/libmpi.so.40: cannot open shared object file"),
    ],
)
def test_a_stale_build_gives_the_rebuild_command(altered, on_openmpi, changes, cause):
    job = altered(on_openmpi, **changes).alone("-c", START)
    assert "imported" in job.stdout
    assert cause in job.stderr
    assert job.stderr.rstrip().endswith(REBUILD_COMMAND)


def test_a_damaged_copy_cannot_break_importing_torch(altered, on_openmpi):
    damaged = altered(on_openmpi)
    (damaged.site / "torchbuild_mpi/built_for.json").unlink()
    job = damaged.alone("-W", "error::UserWarning", "-c", "import torch; print(torch.distributed.is_mpi_available())")
    assert (job.status, job.stdout) == (0, "False\n")
    assert "could not add its backend" in job.stderr


def test_another_mpi_in_the_process_is_refused(on_mpich, pypi_mpich):
    job = on_mpich.alone("-c", START, LD_PRELOAD=pypi_mpich.library)
    assert "had already loaded another MPI" in job.stderr


def test_an_old_libstdcxx_is_not_blamed_on_the_mpi(on_openmpi, old_conda):
    job = on_openmpi.alone("-c", START, LD_PRELOAD=f"{old_conda}/lib/libstdc++.so.6")
    assert "That libstdc++ is older than the compiler's" in job.stderr, job.output


def test_an_mpi4py_of_another_mpi_is_named(on_mpich, openmpi):
    job = on_mpich.alone("-c", f"from mpi4py import MPI; {START}", MPI4PY_LIBMPI=openmpi.library)
    assert f"mpi4py has loaded another MPI ({os.path.realpath(openmpi.library)})" in job.stderr
    assert job.stderr.rstrip().endswith(f"{REBUILD_COMMAND} --with-mpi4py")


def test_the_wrong_launcher_is_noticed(on_openmpi, mpich):
    job = on_openmpi.launch("endings.py", "start", mpiexec=mpich.mpiexec)
    assert not job.ok
    assert "world of one" in job.stderr
    assert "PMI_SIZE=2" in job.stderr


def test_torchrun_is_noticed(on_mpich):
    job = on_mpich.alone(
        *("-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", "--master-port=0"),
        *("--no-python", on_mpich.python, "-c", START),
    )
    assert not job.ok
    assert "started by torchrun" in job.stderr


def test_spawn_is_noticed(on_mpich, request):
    job = on_mpich.alone(request.path.parent / "ranks/endings.py", "spawn")
    assert job.stdout.count("as with mp.spawn") == 2, job.output


@pytest.mark.parametrize(("order", "expected"), [("01", "sum tensor([2.])"), ("10", "but torch.distributed's are")])
def test_ranks_must_agree_with_another_backends(on_openmpi, tmp_path, order, expected):
    job = on_openmpi.launch("endings.py", "beside_gloo", tmp_path / "store", order)
    assert job.ok, job.output
    assert job.stdout.count(expected) == 2
