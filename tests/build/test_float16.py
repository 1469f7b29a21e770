"""An MPICH whose header names a float16 that its library lacks, as Debian 12's does, must not cost a sound build."""

import subprocess

import pytest

from tests.build.test_standin import build
from tests.command import clean_env
from tests.rigs.nodes import statuses
from tests.standin.trees import make_tree

pytestmark = pytest.mark.rig
AS_PYTORCH_CALLS_IT = """
#include <mpi.h>
int main(void) {
  static short halves[1000];
  MPI_Init(0, 0);
  MPI_Allreduce(MPI_IN_PLACE, halves, 1000, MPIX_C_FLOAT16, MPI_SUM, MPI_COMM_WORLD);
  return MPI_Finalize();
}
"""


@pytest.mark.parametrize("name", ["mpich", "pypi_mpich"])
def test_the_build_warns_in_preflight_and_is_verified_just_where_a_c_program_dies(name, request, tmp_path):
    mpi = request.getfixturevalue(name)
    (tmp_path / "sum.c").write_text(AS_PYTORCH_CALLS_IT)
    subprocess.run([mpi.mpicc, "sum.c"], cwd=tmp_path, env=clean_env() | {"MPICH_CC": "gcc"}, check=True)
    dies = bool(subprocess.run([mpi.mpiexec, "-n", "2", "./a.out"], cwd=tmp_path, env=clean_env()).returncode)

    make_tree(tmp_path / "pytorch", "scikit-build")
    run = build(tmp_path, "--mpi", mpi.mpicc)
    assert (run.status, run.json["verified"], statuses(run, "mpi")["complex64"]) == (0, True, "unsupported"), run.err
    assert run.ids.count("mpi-lacks-float16") == dies
    assert ("fails to sum float16" in run.err.partition("preflight done")[0]) == dies
    (float16,) = (each for each in run.json["results"] if each["check"] == "float16")
    assert (float16["status"], "the MPI itself" in float16["detail"]) == ("unsupported", dies)
