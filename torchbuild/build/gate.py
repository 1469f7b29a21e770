"""After configuring, before compiling: is what CMake decided what was asked for?"""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from torchbuild import elf
from torchbuild.build import cmake_cache, compile_commands, hooks, link_check, shadowed_headers
from torchbuild.build.cmake_cache import Entry
from torchbuild.model import Finding, Mpi, Plan, error, note, warning
from torchbuild.model.values import is_on, is_system_library_dir, strip_colour
from torchbuild.recipes import cuda as cuda_recipe

_SUMMARY_LINE = re.compile(r"\s*--\s+((?:USE|BUILD)_\w+)\s*: ?(.*)")
_MUST_STAY_OFF = ("USE_MPI", "USE_CUDA", "USE_NCCL", "HAVE_SOVERSION")
_DEPENDS_ON = {"USE_MPI": "USE_DISTRIBUTED", "USE_C10D_MPI": "USE_MPI", "USE_NCCL": "USE_CUDA", "USE_CUDNN": "USE_CUDA"}
_PINNED_PATH = re.compile(
    r"(MPI|NCCL|CUDNN|CUDA)\w*(_COMPILER|_DIRS?|_LIBRARY|_LIBRARIES|_PATH|_EXECUTABLE)|CMAKE_CUDA_COMPILER"
)
_MIXED = {"MPI": "gate-mpi-mixed", "NCCL": "gate-nccl-mixed", "CUDNN": "gate-cudnn-mixed", "CUDA": "gate-cuda-mixed"}
_CUDA_PART = re.compile(r"CUDA\w*_(LIBRARY|LIB|INCLUDE|BIN_DIR|NVCC_EXECUTABLE)")
_MPI_LIBRARY_IN_COMMAND = re.compile(r"(?<!\S)/\S*/libmpi\w*\.so[\d.]*")


def check_source_build(plan: Plan, build_dir: Path, output: list[str]) -> list[Finding]:
    findings = check(plan, build_dir, output)
    return findings or [
        *hooks.check(plan, build_dir),
        *link_check.missing_libraries(plan, build_dir),
        *shadowed_headers.check(build_dir, {**os.environ, **plan.env}),
        *_optional_libraries(plan, build_dir),
    ]


def check(plan: Plan, build_dir: Path, output: list[str]) -> list[Finding]:
    file = build_dir / "CMakeCache.txt"
    if not file.exists():
        return [error("gate-no-cache", f"Configuring left no {file}.", "is the source a PyTorch tree?")]
    cache = cmake_cache.read(file)
    findings = [*_switches(plan, cache, output, build_dir), *_pins(plan, cache), *_openmp(plan, cache)]
    if plan.mpi and not findings:
        findings += _mpi_in_commands(plan.mpi, build_dir)
    lines = {entry.text: entry.line for entry in cache.values()}
    return [replace(f, file=str(file), line=lines[f.evidence]) if f.evidence in lines else f for f in findings]


def _switches(plan: Plan, cache: dict[str, Entry], output: list[str], build_dir: Path) -> Iterator[Finding]:
    # A plain set() turns a switch off and leaves the cache on. Only the summary shows that.
    summary = {match[1]: match for line in output if (match := _SUMMARY_LINE.fullmatch(line))}
    lost: dict[str, str] = {}
    for name, value in plan.cmake.items():
        entry = cache.get(name)
        if name.startswith(("USE_", "BUILD_")) and is_on(value):
            # cmake_dependent_option keeps the wish as an INTERNAL entry when it cannot grant it.
            if not entry or entry.kind == "INTERNAL" or not is_on(entry.value):
                lost[name] = entry.text if entry else ""
            elif name in summary and not is_on(summary[name][2].strip()):
                lost[name] = summary[name][0].strip()
        elif name in _MUST_STAY_OFF and not is_on(value) and entry and entry.kind != "INTERNAL" and is_on(entry.value):
            cause = f"{name} was to be off, and PyTorch's CMake turned it on."
            yield error("gate-switch-on", cause, "look for it in the source's patches and toolchain file", entry.text)
    for name, evidence in lost.items():
        if _DEPENDS_ON.get(name) in lost:
            continue
        subject = name.removeprefix("USE_")
        clue = re.compile(rf"(?i)(could not find|not compiling with|cannot find|disabling|turning) \w*{subject}")
        said = next((line.strip(" -") for line in output if clue.search(line)), "")
        cause = f"{name} was asked for, and PyTorch's CMake turned it off" + (f": {said}" if said else ".")
        if name == "USE_MPI":
            fix = "choose another MPI with --mpi, or remove what makes its test fail under PyTorch's flags"
            yield error("gate-mpi-dropped", cause, fix, why_mpi_test_failed(build_dir) or evidence)
        else:
            yield error("gate-switch-off", cause, f"provide what it needs, or go without: --set {name}=0", evidence)


def why_mpi_test_failed(build_dir: Path) -> str:
    """FindMPI hides the compiler's message in a log of its own."""
    for name in ("CMakeConfigureLog.yaml", "CMakeError.log"):
        log = build_dir / "CMakeFiles" / name
        text = log.read_text(errors="replace") if log.exists() else ""
        for attempt in re.split(r"\n  -\n|\n\n\n", text):
            found = re.search(r"^\s*(.*(?:error:|undefined reference).*)", attempt, re.M)
            if found and "test_mpi" in attempt:
                return strip_colour(found[1])
    return ""


def _pins(plan: Plan, cache: dict[str, Entry]) -> Iterator[Finding]:
    def real(paths: str) -> list[str]:
        return [os.path.realpath(path) for path in paths.split(";") if path]

    toolkit = [plan.cuda.prefix, *plan.cuda.include_dirs, *plan.cuda.library_dirs] if plan.cuda else []
    for name, entry in cache.items():
        if not entry.value.startswith("/"):
            continue
        if name in plan.cmake:
            is_foreign = bool(_PINNED_PATH.fullmatch(name)) and real(entry.value) != real(plan.cmake[name])
        elif plan.mpi and re.fullmatch(r"MPI_\w+_LIBRARY", name):
            is_foreign = not is_system_library_dir(str(Path(entry.value).parent))
        elif (
            toolkit
            and _CUDA_PART.fullmatch(name)
            and not re.search(r"/lib(rt|dl|cuda|nvidia-ml|OpenCL)\.", entry.value)
        ):
            is_foreign = not any(
                Path(path).is_relative_to(folder)
                for path in (entry.value, *real(entry.value))
                for folder in (*toolkit, *real(";".join(toolkit)))
            )
        else:
            continue
        if is_foreign:
            part = next(part for part in _MIXED if name.removeprefix("CMAKE_").startswith(part))
            cause = f"CMake took part of another {part}: {name} is {entry.value}."
            fix = f"unload the other {part}, or take it out of CMAKE_PREFIX_PATH"
            yield error(_MIXED[part], cause, fix, entry.text)


def _openmp(plan: Plan, cache: dict[str, Entry]) -> Iterator[Finding]:
    """libomp has gcc's entry points too, but libgomp lacks clang's."""
    for name, entry in cache.items():
        is_gomp = re.fullmatch(r"OpenMP_\w+_LIBRARY", name) and Path(entry.value).name.startswith("libgomp")
        if is_gomp and plan.compiler and plan.compiler.family == "clang":
            cause = f"clang compiles for libomp, and CMake took gcc's {entry.value}. `import torch` would fail."
            yield error("gate-openmp-mismatch", cause, "install libomp, or build with gcc: --set CXX=g++", entry.text)


def _optional_libraries(plan: Plan, build_dir: Path) -> Iterator[Finding]:
    """Read from the link lines: CMake leaves some of these switches on when it does not find the library."""
    if not plan.cuda:
        return
    links = " ".join(
        re.findall(r"(?m)^  LINK_LIBRARIES = (.*)", (build_dir / "build.ninja").read_text(errors="replace"))
    )
    linked, others = list[str](), list[str]()
    for name, library in cuda_recipe.recipe().optional.items():
        is_linked = bool(re.search(rf"(?i)(/lib|(?<!\S)-l){name}[\w.]*(?!\S)", links))
        (linked if is_linked else others).append(library.title)
        if is_linked and not is_on(plan.cmake.get(library.switch, "ON")):
            cause = f"{library.switch} was to be off, and PyTorch's CMake links {library.title}."
            yield error("gate-switch-on", cause, "look for it in the source's patches and toolchain file")
        elif not is_linked and (file := plan.optional_libraries.get(library.title)):
            cause = f"{file} was to go in, and PyTorch's CMake left it out. This torch will lack {library.purpose}."
            yield warning("gate-library-dropped", cause, f"search the log for {library.title}")
    cause = f"Optional libraries that go in: {', '.join(linked) or 'none'}. Left out: {', '.join(others) or 'none'}."
    yield note("gate-optional-libraries", cause, "torchbuild plan gives the reason for each")


def _mpi_in_commands(mpi: Mpi, build_dir: Path) -> Iterator[Finding]:
    """Other packages can bring an MPI onto the command lines, past the cache."""
    own = {os.path.realpath(path) for path in (*mpi.c_libraries, *mpi.cxx_libraries, mpi.gpu_library)}
    ninja_file = build_dir / "build.ninja"
    linked = _MPI_LIBRARY_IN_COMMAND.findall(ninja_file.read_text(errors="replace") if ninja_file.exists() else "")
    foreign = [path for path in dict.fromkeys(linked) if Path(path).exists() and os.path.realpath(path) not in own]
    for source, command in compile_commands.read(build_dir).items():
        if source.endswith("ProcessGroupMPI.cpp"):
            header = elf.first_in(compile_commands.include_folders(command), "mpi.h")
            foreign += [str(header)] if header and not header.samefile(Path(mpi.include_dirs[0], "mpi.h")) else []
    for path in foreign:
        cause = f"The build would use {path}, which is not part of {mpi.name}."
        yield error("gate-mpi-mixed", cause, "remove that MPI from the environment, or build against it: --mpi PREFIX")
