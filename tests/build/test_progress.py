"""Canaries, the count of steps, and the time left."""

import heapq
import os
import random
import subprocess
import time
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torchbuild.build import canaries, ninja, timing
from torchbuild.build.schedule import Compile
from torchbuild.cli.progress import StageDisplay


def test_canaries_cover_each_project_language_variant_and_backend():
    folders = {
        "third_party/a/CMakeFiles/a.dir": ".cc",
        "third_party/b/src/CMakeFiles/b.dir": ".cc",
        "third_party/b/src/CMakeFiles/b_c.dir": ".c",
        "confu-deps/c/CMakeFiles/c.dir": ".c",
        "caffe2/CMakeFiles/torch_cpu.dir/plain": ".cpp",
        "caffe2/CMakeFiles/torch_cpu.dir/avx2": ".cpp.AVX2.cpp",
        "caffe2/CMakeFiles/torch_cpu.dir/avx512": ".cpp.AVX512.cpp",
        "caffe2/CMakeFiles/torch_cuda.dir/host": ".cpp",
        "caffe2/CMakeFiles/torch_cuda.dir/device": ".cu",
    }
    compiles = [
        Compile("", f"{folder}/{cost}{suffix}.o", {".c": "C", ".cu": "CUDA"}.get(suffix, "CXX"), "", 0, cost)
        for folder, suffix in folders.items()
        for cost in range(8)
    ]
    backends = [f"caffe2/CMakeFiles/torch_cpu.dir/ProcessGroup{name}.cpp.o" for name in ("MPI", "NCCL")]
    chosen = canaries.choose(compiles + [Compile("", output, "CXX", "", 0, 99) for output in backends])
    assert chosen == [f"{folder}/{cost}{suffix}.o" for folder, suffix in folders.items() for cost in (2, 4)] + backends


def test_a_canary_waits_for_no_slower_generator_than_its_own():
    needed = {"aten.o": 260, "sleef.o": 4, "gloo.o": 1, "onnx.o": 172, "nnpack.o": 41}
    assert canaries.waves(needed) == [["gloo.o"], ["sleef.o", "nnpack.o"], ["aten.o", "onnx.o"]]
    assert canaries.waves({"aten.o": 260}) == [["aten.o"]]


def test_only_what_ninja_will_build_is_to_do(tmp_path):
    edges = "".join(f"build {name}.o: make\n" for name in ("wanted", "done", "unused"))
    rule = "rule make\n  command = touch $out\n  description = Building C object $out\n"
    (tmp_path / "build.ninja").write_text(f"{rule}{edges}default wanted.o done.o\n")
    subprocess.run(["ninja", "-C", tmp_path, "done.o"], check=True)
    assert ninja.to_do(tmp_path / "build.ninja", {**os.environ, "NINJA_STATUS": "[%f/%t] "}) == {"wanted.o"}


OUTPUTS = st.text(st.characters(exclude_categories=["C"], max_codepoint=0x7F), min_size=1)
ROWS = st.lists(st.tuples(st.integers(0, 10**9), st.integers(0, 10**9), OUTPUTS))


@given(ROWS, st.integers(0, 12))
def test_a_ninja_log_reads_back_up_to_where_it_was_cut(tmp_path_factory, rows, cut):
    folder = tmp_path_factory.getbasetemp()
    text = "".join(f"{start}\t{end}\t1\t{output}\tabc\n" for start, end, output in rows)
    (folder / ".ninja_log").write_text("# ninja log v7\n" + text + "10\t20\t1\ta.o\tabc"[:cut])
    found = [(round(step.started * 1000), round(step.ended * 1000), step.output) for step in ninja.logged_steps(folder)]
    assert found == rows


@given(st.lists(st.sampled_from([b"\t", b"\n", b"\0", b"\xff", b"1", b"9" * 5000, b"-", "²".encode(), b"a.o"])))
def test_a_damaged_ninja_log_still_gives_its_sound_lines(tmp_path_factory, pieces):
    folder = tmp_path_factory.getbasetemp()
    (folder / ".ninja_log").write_bytes(b"".join(pieces) + b"\n0\t2000\t1\tlast.o\tabc\n")
    assert ninja.logged_steps(folder)[-1] == ninja.Step("last.o", 0, 2, "1")


@pytest.mark.parametrize(("jobs", "pace"), [(2, 0.3), (2, 4), (32, 1), (32, 3)])
def test_the_forecast_learns_the_machines_pace(jobs, pace):
    """A simulated build, longest first, whose steps take from half to twice their estimates."""
    draw = random.Random(1)
    costs = dict(enumerate(sorted((draw.lognormvariate(2.5, 0.8) for _ in range(600)), reverse=True)))
    free_at, steps = [0] * jobs, []
    for output, cost in costs.items():
        start = heapq.heappop(free_at)
        steps.append(ninja.Step(output, start, start + cost * pace * 2 ** draw.uniform(-1, 1), ""))
        heapq.heappush(free_at, steps[-1].ended)
    steps.sort(key=lambda step: step.ended)
    end = steps[-1].ended
    for count, step in enumerate(steps, 1):
        if 0.2 < step.ended / end < 0.9:
            assert timing.Forecast().seconds_left(costs, steps[:count], step.ended, jobs) == pytest.approx(
                end - step.ended, rel=0.25
            )


@pytest.mark.parametrize("pace", [0.25, 3])
def test_the_first_forecast_of_a_run_has_the_pace_of_the_canaries(pace):
    forecast, canary_costs = timing.Forecast(), {f"canary{number}": 15 for number in range(40)}
    forecast.learn(canary_costs, [ninja.Step(output, 0, 15 * pace, "") for output in canary_costs])
    costs = {f"file{number}": 30 for number in range(100)}
    assert forecast.seconds_left(costs, [], 0, 2) == pytest.approx(1500 * pace, rel=0.3)


def test_the_display_gives_a_time_only_once_there_is_a_forecast(monkeypatch):
    lines, clock = [], SimpleNamespace(now=0)
    monkeypatch.setattr(time, "monotonic", lambda: clock.now)
    display = StageDisplay(SimpleNamespace(out=SimpleNamespace(is_terminal=False), say=lines.append))
    display.stage_started("compile")
    for clock.now, share in ((100, 0), (700, 0.25)):
        display.weighed(share)
        display.advanced(5, 9)
    assert lines[1:] == ["  5 of 9 steps", "  5 of 9 steps, about 30 min left"]
