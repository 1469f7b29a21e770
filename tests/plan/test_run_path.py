"""The order of the run path, where the chosen MPI is the system's and a conda environment holds another."""

import re
from dataclasses import replace

import pytest

from tests.plan.test_inherited import SITE
from tests.plan.test_properties import compiler, mpi, plan_for
from torchbuild.model import Blas, Request

SYSTEM, CONDA, CONDAS_GCC = "/usr/lib/x86_64-linux-gnu", "/conda/lib", "/conda/lib/gcc/x86_64-conda-linux-gnu/16.2.0"


def in_folder(folder):
    library = f"{folder}/libmpi.so.40"
    return replace(mpi("openmpi"), library=library, c_libraries=(library,), cxx_libraries=(library,))


@pytest.mark.parametrize(
    ("runtime_dir", "blas", "ldflags", "wanted"),
    [
        (SYSTEM, SYSTEM, "", []),
        (SYSTEM, CONDA, "", [SYSTEM, CONDA]),
        (SYSTEM, SYSTEM, f"-Wl,-rpath,{CONDA}", [SYSTEM, CONDA]),
        (CONDAS_GCC, SYSTEM, "", [CONDAS_GCC, SYSTEM]),
        ("/sw/gcc/lib64", CONDA, "", ["/sw/gcc/lib64", SYSTEM, CONDA]),
        (CONDA, SYSTEM, "", [SYSTEM, CONDA]),
    ],
)
def test_the_mpi_precedes_the_other_and_follows_the_compilers_libstdcxx(runtime_dir, blas, ldflags, wanted):
    site = replace(
        SITE,
        mpi=(in_folder(SYSTEM), in_folder(CONDA)),
        compilers=(replace(compiler("gcc", "12.2.0", f"{SYSTEM}/libgomp.so"), runtime_dir=runtime_dir),),
        blas=(Blas("openblas", "/", f"{blas}/libopenblas.so"),),
        environment={"LDFLAGS": ldflags},
    )
    flags = plan_for(site, Request(torch="2.6.0")).cmake["CMAKE_SHARED_LINKER_FLAGS"]
    assert re.findall(r"-rpath,(/\S+)", flags) == wanted
