"""`torchbuild test` on pip's torch, with faults planted in real gloo ranks."""

import subprocess
import timeit
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.command import processes_with, torchbuild
from torchbuild.ranks.programs import check_names

pytestmark = pytest.mark.rig
CHECKS = check_names.checks("gloo", bench=False)


def statuses(run):
    return {result["check"]: result["status"] for result in run.json["results"]}


def with_fault_in_rank_1(folder, torch_python, code, *arguments):
    (folder / "sitecustomize.py").write_text(
        "import atexit, os, subprocess, time\n"
        "if os.environ.get('TORCHBUILD_RANK') == '1':\n"
        "    import torch.distributed as dist\n"
        f"    {code}\n"
    )
    return torchbuild("test", "--python", torch_python, "--json", *arguments, env={"PYTHONPATH": folder})


def test_gloo_passes_on_three_ranks(torch_python, tmp_path):
    run = torchbuild("test", "--python", torch_python, "-n", 3, "--junit", tmp_path / "results.xml", "--json")
    assert run.status == 0, run.err
    assert statuses(run) == dict.fromkeys(CHECKS, "pass")
    assert {(r["backend"], r["device"], r["world_size"]) for r in run.json["results"]} == {("gloo", "cpu", 3)}
    assert "no-mpi-backend" in run.ids
    assert ElementTree.parse(tmp_path / "results.xml").getroot().get("tests") == str(len(CHECKS))


def test_a_backend_that_is_asked_for_and_absent_fails(torch_python):
    run = torchbuild("test", "--python", torch_python, "--backend", "MPI", "--json")
    assert (run.status, statuses(run)) == (1, {"available": "fail"})
    assert "gloo" in run.finding("backend-missing")["cause"]


def test_nccl_with_no_gpu_is_skipped_and_that_is_no_pass(torch_python, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import torch.distributed as d; d.is_nccl_available = lambda: True")
    run = torchbuild("test", "--python", torch_python, "--backend", "nccl", "--json", env={"PYTHONPATH": tmp_path})
    assert (run.status, run.ids) == (1, ["nothing-tested"])
    assert {(r["status"], r["detail"]) for r in run.json["results"]} == {("skipped", "no GPU is visible here")}


def test_a_crash(torch_python, tmp_path):
    run = with_fault_in_rank_1(tmp_path, torch_python, "dist.broadcast = lambda *_: os.abort()")
    assert (run.status, statuses(run)["all_reduce"], statuses(run)["broadcast"]) == (1, "pass", "fail")
    assert run.ids[0] == "rank-died"
    assert "rank 1 on" in run.finding("rank-died")["cause"]
    assert "(Aborted) in broadcast" in run.finding("rank-died")["cause"]


def test_what_a_backend_lacks_is_unsupported_and_any_other_error_fails(torch_python, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import torch, torch.distributed as dist\n"
        "real = dist.all_reduce\n"
        "def all_reduce(tensor, *arguments, **options):\n"
        "    if tensor.dtype in (torch.bfloat16, torch.int8):\n"
        "        raise IndexError('map::at') if tensor.dtype == torch.bfloat16 else RuntimeError('out of luck')\n"
        "    return real(tensor, *arguments, **options)\n"
        "dist.all_reduce = all_reduce\n"
    )
    run = torchbuild("test", "--python", torch_python, "--json", env={"PYTHONPATH": tmp_path})
    assert [statuses(run)[name] for name in ("bfloat16", "int64", "int8")] == ["unsupported", "pass", "fail"]


UNREDUCED = """
import torch, torch.distributed as dist
from programs.checks import Checks
dist.get_rank, dist.get_world_size, dist.all_reduce = lambda: 0, lambda: 2, lambda tensor: None
for backend, dtype in ("ucc", torch.float16), ("ucc", torch.bool), ("gloo", torch.float16):
    try:
        Checks(backend, torch.device("cpu")).dtype(dtype)
        print("pass")
    except Exception as problem:
        print(type(problem).__name__)
"""


def test_a_sum_that_ucc_leaves_undone_is_unsupported_and_another_backend_s_is_wrong(torch_python):
    """A reconstruction of UCC 1.8 on float16. Two ranks' bools are alike, so there the input is the right result."""
    ranks = Path(check_names.__file__).parents[1]
    verdicts = subprocess.check_output([torch_python, "-c", UNREDUCED], cwd=ranks, text=True)
    assert verdicts.split() == ["Unsupported", "pass", "WrongValues"]


def test_an_abort_at_exit_is_a_failure_of_its_own(torch_python, tmp_path):
    run = with_fault_in_rank_1(tmp_path, torch_python, "atexit.register(os.abort)")
    assert (run.status, run.ids[0]) == (1, "unclean-exit")
    assert statuses(run) == dict.fromkeys(CHECKS, "pass") | {"clean_exit": "fail"}


def test_a_hang_ends_at_the_timeout_and_leaves_no_process(torch_python, tmp_path):
    fault = "dist.all_gather = lambda *_: subprocess.run(['setsid', 'sh', '-c', 'trap \"\" TERM; sleep 600'])"
    # The ranks must get as far as the hang, however busy this machine is.
    import_seconds = timeit.timeit(lambda: subprocess.run([torch_python, "-c", "import torch"], check=True), number=1)
    run = with_fault_in_rank_1(tmp_path, torch_python, fault, "--timeout", 4 + 4 * import_seconds)
    assert (run.status, statuses(run)["all_gather"]) == (1, "fail")
    assert "rank 1 on" in run.finding("hang")["cause"]
    assert " in all_gather" in run.finding("hang")["cause"]
    # Only the reaper, which outlives torchbuild by a moment, has the folder without being marked as started by it.
    assert set(processes_with(tmp_path)) & set(processes_with("TORCHBUILD_RUN=")) == set()


def test_a_python_with_no_torch(tmp_path):
    run = torchbuild("test", "--python", "/usr/bin/python3", "--json", env={"PYTHONNOUSERSITE": 1})
    assert (run.status, run.ids, run.json["results"]) == (1, ["torch-missing"], [])


def test_the_last_runs_junit_file_does_not_outlive_an_early_failure(tmp_path):
    (results := tmp_path / "results.xml").write_text('<testsuite name="torchbuild" tests="1" failures="0"/>')
    run = torchbuild("test", "--python", "/bin/true", "--junit", results, "--json")
    assert (run.status, run.ids) == (2, ["bad-python"])
    assert "/bin/true is not Python" in results.read_text()
