import runpy
import shutil
import subprocess
from pathlib import Path

import pytest

from torchbuild import recipes
from torchbuild.build import mpi_scope
from torchbuild.build.unity.group import Unit, derive, from_stored
from torchbuild.build.unity.scan import scan
from torchbuild.build.unity.tree import UnityBuild

ROOT = Path(__file__).parents[2]


def groups(*texts):
    units = [Unit("target", f"{number}.cpp", "", len(text), scan(text)) for number, text in enumerate(texts)]
    return [[int(unit.path[0]) for unit in group] for group in derive(units)]


@pytest.mark.parametrize(
    "declaration",
    [
        "namespace a { namespace { int name = 1; } }",
        "static PyObject* name = nullptr;",
        "static std::map<int, int> name(int x) { return {}; }",
        "namespace { void name(); }",
        "const char* const name[] = {0};",
        "constexpr auto name{1};",
        "template <typename T = int> T name(T);",
        "struct name final : Base { int x; };",
        "enum { other, name = 2 };",
        "typedef struct { int x; } name;",
        "static void (*name)(int);",
        "using name = std::vector<int>;",
        'extern "C" { static int name; }',
        'auto text = R"x( } " )x"; char c = \'}\'; /* } */ static int name;',
    ],
)
def test_a_file_local_name_keeps_its_file_from_any_that_mentions_it(declaration):
    assert groups(declaration, "int f() { return name; }") == []
    assert groups("#define G name\nint f() { return G; }", declaration) == []
    assert groups(declaration, "int f(Thing t) { return t.name; } // name") == [[0, 1]]


def test_no_file_sees_a_using_directive_that_it_lacks():
    assert groups("using namespace at;", "int f();") == [[1, 0]]
    assert groups("using namespace at;", "using namespace std;") == []


@pytest.mark.parametrize(
    "text",
    [
        "#define PY_SSIZE_T_CLEAN\n#include <Python.h>",
        "#pragma pack(1)",
        "template <> bool Parser::parse<int>(int* value) { return true; }",
        "#if A\nvoid f() {\n#else\nvoid f() {\n#endif\n}",
    ],
)
def test_what_changes_headers_or_cannot_be_followed_is_left_alone(text):
    assert groups(text, "int g();", "int h();") == [[1, 2]]


def stored_units(*paths, flags=""):
    return [Unit("target", f"{path}{flags}", flags, 1, scan(""), path, f"digest of {path}") for path in paths]


def test_stored_groups_take_only_the_very_files_that_were_audited():
    stored = [{name: f"digest of {name}" for name in "cabd"} | {"e": "another digest"}, {"f": "digest of f"}]
    found, uncovered = from_stored(stored_units(*"abcdefg"), stored)
    assert [[unit.path for unit in group] for group in found] == [["c", "a", "b", "d"]]
    assert [unit.path for unit in uncovered] == ["e", "g"]


def test_each_vector_variant_of_a_stored_group_is_a_group_of_its_own():
    units = stored_units("a", "b", flags=" -mavx2") + stored_units("a", "b")
    found, _ = from_stored(units, [{"a": "digest of a", "b": "digest of b"}])
    assert [[unit.path for unit in group] for group in found] == [["a -mavx2", "b -mavx2"], ["a", "b"]]


def test_what_is_stored_for_2_6_keeps_the_known_clashes_apart():
    groups = recipes.stored_batches("2.6.0")
    number = {path: position for position, members in enumerate(groups) for path in members}
    assert len(number) == sum(map(len, groups)) > 1000
    assert number["torch/csrc/dynamo/guards.cpp"] != number["torch/csrc/dynamo/init.cpp"]
    assert number["c10/util/Logging.cpp"] != number["c10/util/ApproximateClock.cpp"]
    assert "torch/csrc/distributed/c10d/ProcessGroupMPI.cpp" not in number


def test_comparing_references_finds_the_module_clash_without_the_scan(tmp_path):
    compare = runpy.run_path(ROOT / "tools/batches/same_references.py")["compare"]

    def differences(*names):
        members = [ROOT / "tests/standin/torch/csrc" / name for name in names]
        (tmp_path / "batch.cpp").write_text("".join(f'#include "{member}"\n' for member in members))
        return compare(["g++", "-std=c++17"], "batch.cpp", members, tmp_path)[1]

    (clash,) = differences("cpu_guards.cpp", "cpu_init.cpp")
    assert "init_module: -['_module'] +['torch::dynamo::(anonymous namespace)::_module']" in clash
    assert differences("cpu_init.cpp", "cpu_guards.cpp", "base.cpp") == []


def test_the_users_of_the_mpi_are_found_through_headers(tmp_path):
    files = {
        "torch/csrc/group.hpp": "#ifdef USE_MPI\n# include <mpi.h>\n#endif",
        "torch/csrc/outer.h": '#include "group.hpp"',
        "torch/csrc/deep.cpp": "#include <torch/csrc/outer.h>",
        "caffe2/gloo.cc": "#include <gloo/mpi/context.h>",
        "third_party/gloo/gloo/mpi/context.h": "#include <mpi.h>",
        "third_party/gloo/gloo/mpi/context.cc": '#include "context.h"',
        "third_party/gloo/gloo/context.cc": '#include "gloo/context.h"',
        "torch/csrc/plain.cpp": "#include <compiler.h>\n// mpi.h",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert mpi_scope.users(tmp_path) == [
        "caffe2/gloo.cc",
        "third_party/gloo/gloo/mpi/context.cc",
        "torch/csrc/deep.cpp",
    ]


NVCC = "/usr/local/cuda/bin/nvcc"


def unity_build(tree, files):
    (tree / "build/torchbuild").mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(f"{text}\n")
    rows = [f"target\t{name}\t\n" for name in files if name.endswith((".cpp", ".cu"))]
    (tree / "build/torchbuild/sources.tsv").write_text("".join(rows))
    unity = UnityBuild(tree, [], may_derive=True)
    unity.write()
    return unity


def failures(tree, unity, compiler="g++"):
    """As ninja reports them."""
    found = []
    for name in unity.groups:
        argv = [compiler, "-std=c++17", "-ptx" if compiler == NVCC else "-fsyntax-only", f"torchbuild/{name}"]
        done = subprocess.run(argv, cwd=tree / "build", capture_output=True, text=True)
        if done.returncode:
            found.append([f"FAILED: t.dir/__/torchbuild/{name}.o", *done.stderr.splitlines()])
    return found


AT_DETAIL = "#pragma once\nnamespace at::detail { int f(); }"
USES_DETAIL = '#include "base.h"\nnamespace at::native { int g() { return detail::f(); } }'


@pytest.mark.parametrize(
    "files",
    [
        {"f.h": "#pragma once\nusing fn = void (*)(int);", "g.h": "#pragma once\nusing fn = void (*)(long);"}
        | {"a.cpp": '#include "f.h"', "b.cpp": '#include "g.h"'},
        {"h.h": "struct S {};", "a.cpp": '#include "h.h"', "b.cpp": '#include "h.h"'},
        {
            "h.h": "struct S {};",
            "g.h": '#pragma once\n#include "h.h"',
            "a.cpp": '#include "g.h"',
            "b.cpp": '#include "h.h"',
        },
        {"h.h": "struct S {};", **{f"{name}.h": f'#pragma once\n#include "h.h"\nint {name};' for name in "fg"}}
        | {"a.cpp": '#include "f.h"', "b.cpp": '#include "g.h"'},
        {"base.h": AT_DETAIL, "a.cpp": "namespace at::native::detail {}", "b.cpp": USES_DETAIL},
        {
            "base.h": AT_DETAIL,
            "h.h": "#pragma once\nnamespace at { namespace native { namespace detail { int h(); } } }",
            "a.cpp": '#include "h.h"',
            "b.cpp": USES_DETAIL,
        },
        {
            "h.h": "#pragma once\ninline int f() { return 1; }",
            "a.cpp": '#include "h.h"',
            "b.cpp": "static int f() { return 2; }",
        },
        {
            "stub.h": "#pragma once\n#define DECLARE_DISPATCH(fn, name) struct name##_type { using type = fn; };",
            "f.h": '#pragma once\n#include "stub.h"\nnamespace at { DECLARE_DISPATCH(void (*)(int, int), clamp) }',
            "g.h": '#pragma once\n#include "stub.h"\nnamespace at { DECLARE_DISPATCH(\n  int*, clamp\n) }',
            "a.cpp": '#include "f.h"',
            "b.cpp": '#include "g.h"',
        },
        {f"{name}.h": f"#pragma once\nnamespace {{ constexpr int kIndex = sizeof('{name}'); }}" for name in "fg"}
        | {"a.cpp": '#include "f.h"', "b.cpp": '#include "g.h"'},
    ],
    ids=[
        "two aliases",
        "unguarded",
        "through another",
        "through two",
        "hidden by a source",
        "hidden by a header",
        "defined in a header",
        "two dispatch stubs",
        "two constants",
    ],
)
def test_files_whose_headers_would_clash_are_kept_apart(tmp_path, files):
    unity = unity_build(tmp_path, files | {"c.cpp": ""})
    assert [[unit.path for unit in group] for group in unity.groups.values()] == [["a.cpp", "c.cpp"]]
    together = subprocess.run(
        "cat a.cpp b.cpp | g++ -xc++ -fsyntax-only -", shell=True, cwd=tmp_path, capture_output=True
    )
    assert together.returncode


@pytest.mark.parametrize(
    "guard", ["#pragma once\nstruct S {};", "// S\n#ifndef S_H\n#define S_H\nstruct S {};\n#endif", ""]
)
def test_a_guarded_header_is_shared(tmp_path, guard):
    assert len(unity_build(tmp_path, {"h.h": guard, "a.cpp": '#include "h.h"', "b.cpp": '#include "h.h"'}).groups) == 1


@pytest.mark.parametrize(
    "own", ["#ifndef ENFORCE\n#define ENFORCE(x) 0\n#endif", "#undef ENFORCE\n#define ENFORCE(x) 0", "#undef ENFORCE"]
)
def test_restoring_a_files_macro_takes_no_headers_macro_from_its_neighbour(tmp_path, own):
    files = {
        "logging.h": "#pragma once\n#define ENFORCE(x) x\n#define CASE 1\n#undef CASE",
        "a.cpp": f'#include "logging.h"\n{own}',
        "b.cpp": '#include "logging.h"\nint b = ENFORCE(1);',
        "c.cpp": '#include "logging.h"\n#define CASE 2',
    }
    unity = unity_build(tmp_path, files)
    assert [[unit.path for unit in group] for group in unity.groups.values()] == [["b.cpp", "c.cpp"]]
    assert failures(tmp_path, unity) == []


def test_a_file_that_takes_only_its_own_operators_is_kept_from_one_that_takes_all(tmp_path):
    files = {
        "aten/src/ATen/templates/NativeFunctions.h": "#pragma once",
        "a.cpp": "#include <ATen/NativeFunctions.h>",
        "b.cpp": "#define TORCH_ASSERT_ONLY_METHOD_OPERATORS\n#ifndef AT_PER_OPERATOR_HEADERS\n"
        "#include <ATen/NativeFunctions.h>\n#endif\nnamespace at::native {}",
    }
    assert unity_build(tmp_path, files).groups == {}


# Macros hide these clashes from the scan.
MACROS = "#pragma once\n#define LOCAL(name) static int name;\n#define PASTE(a, b) a##b"
IN_A_HEADER = {"a.cpp": '#include "m.h"\nLOCAL(x)', "h.h": '#pragma once\n#include "m.h"\nLOCAL(x)'}
TEMPLATE = "#pragma once\ntemplate <class T> int call(T value) { return overloaded(value); }\nstruct S {};"


@pytest.mark.parametrize("compiler", ["g++", "clang++", NVCC])
@pytest.mark.parametrize(
    ("files", "evicted"),
    [
        # The note for c.cpp's error has a.cpp in its include chain, and d.cpp's error follows that note.
        (
            IN_A_HEADER
            | {"a.cpp": '#include "h.h"', "c.cpp": '#include "m.h"\nLOCAL(x)', "d.cpp": '#include "m.h"\nLOCAL(x)'},
            "cd",
        ),
        # Only the header's first user is named.
        (IN_A_HEADER | {"b.cpp": '#include "h.h"', "d.cpp": '#include "h.h"'}, "bd"),
        (
            {
                "t.h": TEMPLATE,
                "a.cpp": '#include "m.h"\n#include "t.h"\nint PASTE(over, loaded)(S, int = 0);',
                "c.cpp": '#include "t.h"\nint overloaded(S);\nint c() { return call(S{}); }',
                "e.cpp": '#include "t.h"\nint overloaded(S);\nint e() { return call(S{}); }',
            },
            "cde",
        ),
        (
            {
                "t.h": "#pragma once\ntemplate <int N> void f() {\nstatic_assert(N > 1);\nstatic_assert(N > 2); }",
                "a.cpp": '#include "t.h"',
                "d.cpp": '#include "t.h"\nvoid d() { f<0>(); }',
            },
            "de",
        ),
        (
            {"h.h": "#define ABSENT", "a.cpp": '#include "h.h"', "d.cpp": '#ifdef ABSENT\n#include "absent.h"\n#endif'},
            "de",
        ),
    ],
    ids=["own errors", "in a header", "in a template", "twice in a template", "fatal"],
)
def test_one_eviction_mends_a_group(tmp_path, compiler, files, evicted):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    suffix = ".cu" if compiler == NVCC else ".cpp"
    files = dict.fromkeys((f"{name}.cpp" for name in "abcde"), "") | {"m.h": MACROS} | files
    unity = unity_build(tmp_path, {name.replace(".cpp", suffix): text for name, text in files.items()})
    assert unity.evict_culprits(failures(tmp_path, unity, compiler)) == [name + suffix for name in evicted]
    unity.write()
    assert failures(tmp_path, unity, compiler) == []


def assert_b_is_rightly_left_out(tmp_path, unity, nvcc_mode, complaint):
    assert [[unit.path for unit in group] for group in unity.groups.values()] == [["a.cu", "c.cu"]]
    if shutil.which(NVCC):
        assert failures(tmp_path, unity, NVCC) == []
        (tmp_path / "both.cu").write_text('#include "a.cu"\n#include "b.cu"\n')
        assert complaint in subprocess.run([NVCC, nvcc_mode, "both.cu"], cwd=tmp_path, capture_output=True).stderr


def test_kernels_that_give_their_shared_memory_two_types_are_kept_apart(tmp_path):
    kernel = "__global__ void {}(int* out) {{ extern __shared__ {} smem[]; *out = smem[0]; }}"
    types = {"a": "unsigned char", "b": "int", "c": "unsigned  char"}
    unity = unity_build(tmp_path, {f"{name}.cu": kernel.format(name, each) for name, each in types.items()})
    assert_b_is_rightly_left_out(tmp_path, unity, "-ptx", b"incompatible")


def test_a_cuda_file_with_a_global_using_directive_stays_alone(tmp_path):
    files = {
        "a.cu": "namespace { __global__ void kernel() {} } void launch() { kernel<<<1, 1>>>(); }",
        "b.cu": "namespace at { namespace { __global__ void other() {} } } using namespace at;",
        "c.cu": "namespace at {} namespace c10 { using namespace at; }",
    }
    unity = unity_build(tmp_path, files)
    assert_b_is_rightly_left_out(tmp_path, unity, "-c", b"ambiguous")


def test_a_header_that_forbids_operators_does_so_only_for_its_own_file(tmp_path):
    files = {
        "internal.h": "#pragma once\n#define TORCH_ASSERT_NO_OPERATORS\n",
        "operators.h": "#pragma once\n#ifdef TORCH_ASSERT_NO_OPERATORS\n#error forbidden\n#endif\n",
        "a.cpp": '#include "internal.h"\n',
        "b.cpp": '#include "operators.h"\n',
    }
    unity = unity_build(tmp_path, files)
    assert [[unit.path for unit in group] for group in unity.groups.values()] == [["a.cpp", "b.cpp"]]
    assert failures(tmp_path, unity, "g++") == []


def test_cuda_files_and_cpp_files_form_separate_groups(tmp_path):
    groups = unity_build(tmp_path, dict.fromkeys(["a.cpp", "b.cu", "c.cpp", "d.cu"], "")).groups
    members = {name.rpartition(".")[2]: [unit.path for unit in group] for name, group in groups.items()}
    assert members == {"cpp": ["a.cpp", "c.cpp"], "cu": ["b.cu", "d.cu"]}


def test_a_group_that_fails_again_is_given_up_and_evictions_are_remembered(tmp_path):
    files = dict.fromkeys((f"{name}.cpp" for name in "abcd"), "")
    unity = unity_build(tmp_path, files)
    for named, evicted in (("b.cpp", ["b.cpp"]), ("c.cpp", ["a.cpp", "c.cpp", "d.cpp"])):
        (name,) = unity.groups
        assert unity.evict_culprits([[f"FAILED: t/torchbuild/{name}.o", f"../{named}:1:1: error: no"]]) == evicted
    assert unity_build(tmp_path, files).groups == {}


def test_evictions_stored_with_their_counts_still_hold(tmp_path):
    files = dict.fromkeys((f"{name}.cpp" for name in "abc"), "")
    unity_build(tmp_path, files)
    (tmp_path / "build/torchbuild/evictions.json").write_text('{"b.cpp": 1}')
    assert [len(group) for group in unity_build(tmp_path, files).groups.values()] == [2]
