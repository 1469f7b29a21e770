"""What is said of a Report."""

import re

import pytest
from rich.console import Console

from torchbuild.cli import report as cli_report
from torchbuild.cli.output import Output
from torchbuild.model import Report, Result
from torchbuild.ranks.programs import check_names
from torchbuild.smoke import lacks

# PyTorch 2.6's own backend.
LACKING = ("all_gather_into_tensor", "reduce_scatter", "reduce_scatter_tensor", "op_avg", "float16", "bfloat16", "bool")
CHECKS = check_names.checks("mpi", bench=False)


def report(lacking=LACKING):
    results = [Result("mpi", "cpu", name, 2, "unsupported" if name in lacking else "pass") for name in CHECKS]
    command = "/usr/bin/mpiexec.openmpi -n 2 --oversubscribe --bind-to none /home/me/torch-mpi/bin/python"
    commands = {"mpi": command, "gloo": "2 processes of python"}
    return Report("2.6.0", tuple(results), commands, ("node1",), (), launched=("mpi",))


@pytest.mark.parametrize("verbose", [False, True])
def test_at_80_columns_no_word_is_split_and_passes_are_a_count(capsys, verbose):
    output = Output(as_json=False, debug=False, verbose=verbose)
    output.out = Console(force_terminal=True, width=80, color_system=None, soft_wrap=True, markup=False)
    cli_report.show(report(), output)
    cli_report.conclude(report(), output)
    shown = capsys.readouterr().out
    assert max(map(len, shown.splitlines())) <= 80
    assert set(re.findall(r"\w+", shown)) & set(CHECKS) == set(CHECKS if verbose else LACKING)
    assert (f"{len(CHECKS) - len(LACKING)} checks" in shown) != verbose
    assert "processes of" not in shown


def test_what_pytorchs_own_backend_rules_out():
    [finding] = lacks.of_mpi_backend(report())
    assert finding.id == "mpi-backend-lacks"
    assert "FSDP" in finding.cause
    assert "--addon --replace" in finding.fix
    assert "rules out" not in lacks.of_mpi_backend(report(["int8"]))[0].cause
    [of_2_14] = lacks.of_mpi_backend(report(["op_avg", "bool"]))
    assert "rules out: FSDP2 (fully_shard); DDP on a model with boolean buffers; ReduceOp.AVG." in of_2_14.cause
    assert lacks.of_mpi_backend(report([])) == []


def test_a_lone_unsupported_check_shows_its_reason(capsys):
    result = Result("ucc", "cpu", "float16", 2, "unsupported", "unreduced")
    cli_report.show(Report("2.14.0", (result,), {}, ("node1",), ()), Output(as_json=False, debug=False, verbose=False))
    assert "float16 (unreduced)" in capsys.readouterr().out
