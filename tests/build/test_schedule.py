import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torchbuild.build import hooks, ninja, timing
from torchbuild.build.schedule import Limits, Schedule

SIZES = {"small.cpp": 10, "kernel.cu": 10, "large.cpp": 900_000, "medium.cpp": 50_000, "member.cpp": 500_000}
# Each compile notes when it starts and ends.
RULES = "".join(
    f"rule {language}_COMPILER__t\n  command = echo +$in >> order; sleep 0.2; echo -$in >> order; touch $out\n"
    for language in ("CXX", "CUDA")
)


@pytest.fixture(scope="module")
def build_dir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("schedule")
    for name, size in SIZES.items():
        (folder / name).write_text(" " * size)
    (folder / "batch.cpp").write_text('#include "member.cpp"\n')
    edges = [
        f"build t.dir/__/{name}.o: {'CUDA' if name.endswith('cu') else 'CXX'}_COMPILER__t {name}\n  FLAGS = x\n\n"
        for name in ("small.cpp", "kernel.cu", "batch.cpp", "medium.cpp", "large.cpp")
    ]
    (folder / "build.ninja").write_text(RULES + "".join(edges))
    return folder


def run_ninja(folder, limits):
    subprocess.run(["ninja", "-t", "clean"], cwd=folder, check=True)
    (folder / "order").write_text("")
    subprocess.run(["ninja", "-f", Schedule(folder).write(limits), "-j", str(limits.jobs)], cwd=folder, check=True)
    return (folder / "order").read_text().split()


def test_only_the_outputs_of_one_command_count_as_one_slow_step(tmp_path):
    rows = ["1\t5\t9\ta.o\t0a", "1\t5\t9\tb.o\t0b", "1\t5\t9\tone.h\t0c", "1\t5\t9\ttwo.h\t0c"]
    (tmp_path / ".ninja_log").write_text("\n".join(["# ninja log v7", *rows, ""]))
    assert sorted(timing.slowest(ninja.logged_steps(tmp_path))) == ["a", "b", "one.h"]


def test_the_longest_go_first_and_the_original_file_agrees_that_they_are_done(build_dir):
    order = Schedule(build_dir).write(Limits(1, 1)).read_text()
    assert re.findall(r"__t (\w+)", order) == ["large", "kernel", "batch", "medium", "small"]
    run_ninja(build_dir, Limits(5, 5))
    assert "no work to do" in subprocess.check_output(["ninja"], cwd=build_dir, text=True)
    assert set(timing.slowest(ninja.logged_steps(build_dir))) <= {"batch.cpp", *SIZES}


def costs_of(tree, texts, flags="", **options):
    """The estimated seconds of each of these files, in a tree that compiles them."""
    build = tree / "build"
    build.mkdir(exist_ok=True)
    for name, text in texts.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(text)
    edges = (f"build {name}.o: CXX_COMPILER__t ../{name}\n  FLAGS = {flags}\n" for name in texts)
    (build / "build.ninja").write_text("".join(edges))
    return [each.seconds for each in Schedule(build, **options).compiles]


def test_optimising_onednn_costs_over_three_times_as_much_as_other_bundled_code(tmp_path):
    """It is compiled early, so at their cost the forecast takes the whole machine for slow."""
    texts = {f"third_party/{project}/a.cpp": " " * 30_000 for project in ("ideep/mkl-dnn", "gloo")}
    for is_optimised, ratio in ((False, 1), (True, 3.6)):
        onednn, gloo = costs_of(tmp_path, texts, is_optimised=is_optimised)
        assert onednn / gloo == pytest.approx(ratio, rel=0.1)


@pytest.mark.parametrize(("gpu", "are_dear"), [("80", False), ("89", False), ("90a", True), ("100", True)])
def test_cutlass_kernels_are_dear_only_from_hopper_on(tmp_path, gpu, are_dear):
    texts = {f"aten/native/cuda/{name}.cu": " " * 30_000 for name in ("Fill", "RowwiseScaledMM", "GroupMM")}
    plain, *cutlass = costs_of(tmp_path, texts, f"-gencode arch=compute_{gpu},code=sm_{gpu}", is_optimised=False)
    assert all(cost > 3 * plain if are_dear else cost == plain for cost in cutlass)


def test_three_gpu_architectures_cost_a_kernel_over_twice_one_and_leave_the_cxx_as_it_is(tmp_path):
    texts = dict.fromkeys(("aten/native/cuda/Fill.cu", "aten/native/Fill.cpp"), " " * 30_000)
    flags = [f"-gencode arch=compute_{gpu},code={kind}_{gpu}" for gpu in (80, 86, 90) for kind in ("sm", "compute")]
    kernel, cxx = costs_of(tmp_path, texts, " ".join(flags[:2]))
    assert costs_of(tmp_path, texts, " ".join(flags)) == [pytest.approx(2.2 * kernel), cxx]


def test_clangs_shortcut_lowers_the_cost_only_of_the_files_that_register(tmp_path):
    names = ("build/aten/src/ATen/RegisterCPU.cpp", "aten/src/ATen/native/Fill.cpp", "torch/csrc/python_dimname.cpp")
    texts = dict.fromkeys(names, " " * 30_000)
    registering, *others = costs_of(tmp_path, texts)
    (tmp_path / "build/torchbuild").mkdir()
    for marked_files, cost in ((0, registering), (31, pytest.approx(registering * 0.7, rel=0.1))):
        hooks.report_file(tmp_path / "build").write_text(f"unoptimised-registration {marked_files}\n")
        assert costs_of(tmp_path, texts) == [cost, *others]


def test_a_short_kernel_that_instantiates_much_outlasts_a_long_one(tmp_path):
    sizes = {"CopyKernel": 13_000, "UpSampleKernel": 87_000}
    texts = {f"aten/src/ATen/native/cpu/{name}.cpp": " " * size for name, size in sizes.items()}
    copy, upsample = costs_of(tmp_path, texts)
    assert copy > 2 * upsample


def test_optimising_weighs_more_in_a_group_since_its_headers_are_paid_once(tmp_path):
    texts = {f"aten/{name}.cpp": " " * 30_000 for name in "ab"}
    texts["aten/group.cpp"] = '#include "a.cpp"\n#include "b.cpp"\n'
    alone, _, group = costs_of(tmp_path, texts)
    plain_alone, _, plain_group = costs_of(tmp_path, texts, is_optimised=False)
    assert group / plain_group == pytest.approx(1.36 * alone / plain_alone, rel=0.01)


def test_hungry_files_wait_for_each_other(build_dir):
    hungry = [event[0] for event in run_ninja(build_dir, Limits(5, 1)) if re.search("large|batch|kernel", event)]
    assert "".join(hungry) == "+-+-+-"


def test_with_other_nodes_only_what_stays_here_is_pooled(build_dir):
    text = Schedule(build_dir).write(Limits(9, 9, local=2)).read_text()
    assert re.findall(r"depth = (\d)|(\S+)\n  pool =", text) == [("2", ""), ("", "kernel.cu")]


@given(cores=st.integers(1, 256), gigabytes=st.floats(0.5, 1024), hungry_gb=st.sampled_from([2.5, 3, 4, 6]))
def test_a_mix_fits_in_memory_and_is_never_fewer_than_the_plain_count(build_dir, cores, gigabytes, hungry_gb):
    limits = Schedule(build_dir).fitting(cores, gigabytes, hungry_gb)
    assert 1 <= limits.hungry <= limits.jobs <= cores
    assert limits.jobs >= min(cores, int(gigabytes / hungry_gb))
    assert limits.jobs == 1 or limits.hungry * hungry_gb + limits.jobs - limits.hungry <= gigabytes + 1e-9


def test_a_torn_line_of_the_log_is_passed_over_and_a_generator_counts_once(tmp_path):
    rows = ["# ninja log v7", "0\t9000\t1\ta.h\tf", "0\t9000\t1\tb.h\tf", "5\t2005\t1\tc/t.dir/__/x/y.cpp.o\tf", "7\t8"]
    (tmp_path / ".ninja_log").write_text("\n".join(rows))
    assert timing.slowest(ninja.logged_steps(tmp_path)) == {"a.h": 9.0, "x/y.cpp": 2.0}
