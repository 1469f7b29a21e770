"""The compiler's shortcuts, with the real gcc, CMake, ninja and ccache."""

import io
import os
import random
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from tests.command import script
from tests.fixtures.sites import write
from tests.plan.test_inherited import SITE
from tests.plan.test_properties import compiler, plan_for
from torchbuild.build import Options, Outcome, Progress, hooks, shortcuts
from torchbuild.build.compile import compile_tree
from torchbuild.build.context import Context
from torchbuild.build.includes import IncludePath
from torchbuild.build.shortcuts import openings, registration
from torchbuild.build.workspace import Workspace
from torchbuild.model import Request

BOTH = ("precompiled-headers", "large-heap")
REGISTRATION = ("plain-new", "unoptimised-registration")
PLAN = plan_for(SITE, Request(torch="2.6.0", cuda="none"))


def longest_opening(tree, source="main.cpp", flags=""):
    found = openings.of_source(str(tree / source), flags, IncludePath([str(tree)]))
    return found[-1].headers if found else ()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("// why\n#include <vector>\n/* and\n */ #include <a.h> // too\nint x;\n#include <map>", "vector base.h a.h"),
        ("#include <forward.h>\n#include <base.h>\n#include <map>", "base.h a.h map"),
        ("#define TORCH_ASSERT_NO_OPERATORS\n#include <base.h>", "base.h"),
        ("#include <base.h>\n#define OTHER\n#include <a.h>", "base.h"),
        ("#ifdef X\n#include <a.h>\n#endif", ""),
        ("#include <unguarded.h>\n#include <map>", "base.h"),
        ("#include <cycle.h>", "cycle.h"),
        ("#include <unknown.h>\n#include <map>", ""),
    ],
)
def test_an_opening_ends_where_the_order_could_change(tmp_path, source, expected):
    write(tmp_path / "base.h", "#pragma once\nint base;")
    write(tmp_path / "a.h", "#pragma once\n#include <base.h>\nint a;")
    write(tmp_path / "forward.h", "#include <a.h>")
    write(tmp_path / "unguarded.h", "#include <base.h>\nextern int again;")
    write(tmp_path / "cycle.h", "#pragma once\n#include <back.h>\nint cycle;")
    write(tmp_path / "back.h", "#pragma once\n#include <cycle.h>\nint back;")
    write(tmp_path / "main.cpp", source)
    assert longest_opening(tmp_path) == tuple(expected.split())
    assert longest_opening(tmp_path, flags="-O2 -include cstdint") == ()


def random_file(rng, name, may_include):
    def line():
        include = rng.choice(["#include <{}.h>", '#include "{}.h"']).format(rng.choice(may_include))
        others = [f"code_of_{name} MACRO", f"#undef MACRO\n#define MACRO {name}", f"#ifdef MACRO\n{include}\n#endif"]
        return include if rng.random() < 0.65 else rng.choice(others)

    return "\n".join(line() for _ in range(rng.randint(1, 4))) + f"\n// {name}\n"


def test_an_opening_never_changes_what_the_compiler_reads(tmp_path):
    def preprocessed(tree, *flags):
        return subprocess.check_output(["g++", "-E", "-P", "-I", tree, *flags, tree / "main.cpp"]).split()

    with_several = 0
    for seed in range(80):
        rng, tree = random.Random(seed), tmp_path / str(seed)
        guarded = list("abcdef")
        for name in guarded:
            # Mostly later ones, so that not every tree is one cycle.
            later = [*guarded[guarded.index(name) + 1 :], "leaf"]
            text = random_file(rng, name, [*guarded, "unguarded"] if rng.random() < 0.2 else later)
            write(tree / f"{name}.h", f"#pragma once\n{text}")
        write(tree / "leaf.h", "#pragma once\nleaf MACRO")
        write(tree / "unguarded.h", random_file(rng, "unguarded", guarded))
        write(tree / "main.cpp", random_file(rng, "main", [*guarded, "unguarded"]))
        headers = longest_opening(tree)
        write(tree / "opening.h", "".join(f"#include <{name}>\n" for name in headers))
        assert preprocessed(tree, "-include", tree / "opening.h") == preprocessed(tree), seed
        with_several += len(headers) > 1
    assert with_several > 20


def test_each_compiler_takes_its_own_in_an_optimised_profile():
    def planned(family="gcc", **wishes):
        site = replace(SITE, compilers=(compiler(family, "13.2.0" if family == "gcc" else "19.1.0"),))
        return plan_for(site, Request(torch="2.6.0", cuda="none", **wishes)).shortcuts

    assert planned() == planned(profile="lean") == BOTH
    assert planned("clang") == planned("clang", profile="lean") == REGISTRATION
    for family in ("gcc", "clang"):
        assert planned(family, no_shortcuts=True) == planned(family, profile="quick") == ()


PROJECT = """
cmake_minimum_required(VERSION 3.19)
project(Tree CXX)
add_custom_command(OUTPUT made.h COMMAND cp ${CMAKE_SOURCE_DIR}/made.in made.h)
add_library(torch_cpu SHARED made.h 0.cpp 1.cpp 2.cpp 3.cpp 4.cpp)
target_include_directories(torch_cpu PRIVATE . aten/src ${CMAKE_BINARY_DIR})
target_compile_options(torch_cpu PRIVATE -O2 -Winvalid-pch)
file(GLOB registering ATen/*.cpp)
target_sources(torch_cpu PRIVATE ${registering})
"""
# With -H, gcc marks a precompiled header that it has taken with "!".
LOGGING_GCC = """
case " $* " in *" -fpch-deps "*) g++ "$@" -H -fsyntax-only -MF /dev/null 2>&1 | grep '^! ' >>"${0%/*}/taken";; esac
case " $* " in *" c++-header "*) ;; *" ggc-min-heapsize="*) echo >>"${0%/*}/large";; esac
exec g++ "$@"
"""


@pytest.fixture(params=["ccache", "alone"])
def compile_in(request, tmp_path, monkeypatch):
    monkeypatch.setattr(openings, "LEAST_SAVED_BYTES", 1)
    cxx = script(tmp_path / "c++", LOGGING_GCC)
    cache = {"CMAKE_CXX_COMPILER_LAUNCHER": shutil.which("ccache")} if request.param == "ccache" else {}

    def compile_in(name, gigabytes=2.5, files=(), **changes):
        site = replace(SITE, resources=replace(SITE.resources, memory_bytes=int(gigabytes * 2**30)))
        work = Workspace(tmp_path / name)
        plan = replace(PLAN, mpi=None, cmake=cache, jobs=1, origins={"MAX_JOBS": "requested"}, **changes)
        env = os.environ | {"CCACHE_DIR": f"{tmp_path}/{name}-cache", "CCACHE_BASEDIR": str(work.root), "CXX": str(cxx)}
        with work.claimed():
            if not work.tree.exists():
                write(work.ledger.fresh(work.tree) / "CMakeLists.txt", PROJECT)
                write(work.tree / "made.in", "#pragma once\n#include <array>\ninline int shared() { return 1; }")
                for number in range(5):
                    write(work.tree / f"{number}.cpp", f"#include <made.h>\nint f{number}() {{ return shared(); }}")
            for path, text in files:
                write(work.tree / path, text)
            context = Context(work, Options(work.root), Outcome(plan, site), Progress(), io.StringIO())
            shortcuts.prepare(context)
            write(work.hooks, hooks.script(plan))
            hooks.report_file(work.build_dir).unlink(missing_ok=True)
            defines = [f"-D{key}={value}" for key, value in (cache | {"CMAKE_TOOLCHAIN_FILE": work.hooks}).items()]
            subprocess.run(["cmake", "-GNinja", "-S", work.tree, "-B", work.build_dir, *defines], env=env, check=True)
            compile_tree(context, env)
        return context

    return compile_in


def objects(context):
    return {path.name: path.read_bytes() for path in context.work.build_dir.glob("CMakeFiles/torch_cpu.dir/*.o")}


def to_compile(context):
    return subprocess.check_output(["ninja", "-C", context.work.build_dir, "-n"], text=True).count("Building CXX")


def test_the_objects_are_the_same_and_follow_their_headers(tmp_path, compile_in):
    plain = compile_in("plain", shortcuts=())
    assert (plain.outcome.shortcuts, (tmp_path / "taken").exists()) == ((), False)
    quicker = compile_in("quick")
    assert quicker.outcome.shortcuts == BOTH
    assert [(tmp_path / log).read_text().count("\n") for log in ("taken", "large")] == [5, 5]
    assert len(objects(plain)) == 5
    assert objects(quicker) == objects(plain)
    assert (list(quicker.work.build_dir.rglob("*.gch")), to_compile(quicker)) == ([], 0)
    assert compile_in("quick").outcome.shortcuts == BOTH

    header = quicker.work.build_dir / "made.h"
    os.utime(header, (header.stat().st_mtime + 60,) * 2)
    assert to_compile(quicker) == 5


def test_the_heap_stays_small_where_memory_is_short(tmp_path, compile_in):
    assert compile_in("work", gigabytes=2).outcome.shortcuts == ("precompiled-headers",)
    assert not (tmp_path / "large").exists()


def test_turning_them_on_keeps_a_folders_objects(compile_in):
    before = compile_in("work", shortcuts=())
    log = (before.work.build_dir / ".ninja_log").read_text()
    assert (compile_in("work").work.build_dir / ".ninja_log").read_text().count(".cpp.o") == log.count(".cpp.o") == 5


LIBRARY_H, KERNEL_H = "torch/library.h", "aten/src/ATen/core/boxing/KernelFunction_impl.h"
MAKER = """#include <memory>
template <class Base, class Child> std::enable_if_t<true, std::unique_ptr<Base>>
make_unique_base() { return %s; }
"""


@pytest.mark.parametrize(
    ("header", "text", "expected"),
    [
        (LIBRARY_H, "#define TORCH_LIBRARY(ns, m)  \\\n  static void ns(int); \\\n  void ns(int m)", REGISTRATION[1:]),
        (LIBRARY_H, "#define TORCH_LIBRARY(ns, m) struct ns { void run(int); }; void ns::run(int m)", ()),
        (KERNEL_H, MAKER % "std::make_unique<Child>()", REGISTRATION[:1]),
        (KERNEL_H, MAKER % "std::unique_ptr<Base>(new Child())", ()),
    ],
)
def test_registration_is_recorded_only_where_it_was_done_and_redoes_only_its_files(compile_in, header, text, expected):
    use = "TORCH_LIBRARY(aten, m) {}" if header == LIBRARY_H else "auto made = make_unique_base<int, int>();"
    files = {header: text, "ATen/RegisterCPU.cpp": f"#include <{header.removeprefix('aten/src/')}>\n{use}"}
    compile_in("work", files=files.items(), shortcuts=())
    context = compile_in("work", shortcuts=REGISTRATION)
    assert context.outcome.shortcuts == expected
    build_dir = context.work.build_dir
    log = (build_dir / ".ninja_log").read_text()
    assert (log.count("RegisterCPU.cpp.o"), log.count("/0.cpp.o")) == (1 + len(expected), 1)
    read = subprocess.check_output(["ninja", "-C", build_dir, "-t", "deps"], text=True)
    assert tuple(name for name in REGISTRATION if f"torchbuild/{name}/" in read) == expected
    assert compile_in("work", shortcuts=()).outcome.shortcuts == ()


OPERATOR = """
#include <ATen/core/Tensor.h>
#include <torch/library.h>
at::Tensor twice(const at::Tensor& x) { return x.add(x); }
TORCH_LIBRARY(probe, m) { m.def("twice", TORCH_FN(twice)); m.def("plus", [](int64_t n) { return n + 1; }); }
"""
CALL = """
import sys, torch
torch.ops.load_library(sys.argv[1])
print(torch.ops.probe.twice(torch.tensor(4)).item(), torch.ops.probe.plus(1))
"""


@pytest.mark.rig
def test_plain_new_registers_real_operators_with_no_unique_ptr_of_their_own(tmp_path, torch_python):
    (torch,) = Path(torch_python).parent.parent.glob("lib/python*/site-packages/torch")
    work, library = Workspace(tmp_path / "work"), tmp_path / "probe.so"
    write(tmp_path / "probe.cpp", OPERATOR)
    with work.claimed():
        (work.ledger.fresh(work.tree) / "aten").mkdir()
        (work.tree / "aten/src").symlink_to(torch / "include")
        registration.write_headers(work, ["plain-new"])

    def pointers_to_functors(*first):
        includes = [f"-I{folder}" for folder in (*first, torch / "include")]
        compile_it = ["g++", "-std=c++20", "-shared", "-fPIC", *includes, tmp_path / "probe.cpp", "-o", library]
        subprocess.run([*compile_it, f"-L{torch}/lib", "-ltorch_cpu", "-lc10"], check=True)
        symbols = subprocess.check_output(["nm", "--demangle", library], text=True)
        return symbols.count("std::unique_ptr<c10::impl::detail::WrapFunctionInto")

    assert pointers_to_functors() > 0
    assert pointers_to_functors(work.build_dir / "torchbuild/plain-new") == 0
    assert subprocess.check_output([torch_python, "-c", CALL, library], text=True).split() == ["8", "2"]
