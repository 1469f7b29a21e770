"""Spare clang the optimising of the functions that register operators: the Python half of cmake/registration.cmake.

Each runs once, at import. clang inlines its hundreds of calls, and takes longer over that than over all the rest.
"""

import re

from torchbuild.build.workspace import Workspace
from torchbuild.owned import write_if_changed

_HEADER = "torch/library.h"
# Such a macro begins by declaring the function, which takes its attributes from there.
_MACRO = re.compile(r"^#define (TORCH_LIBRARY|_TORCH_LIBRARY_IMPL)(\(.*\))[\s\\]+(static void (?:.*\\\n)*.*)", re.M)


def write_header(work: Workspace) -> None:
    """It is the tree's own, with those macros defined again. A tree that has none of them gets no header."""
    original, header = work.tree / _HEADER, work.build_dir / "torchbuild/registration" / _HEADER
    macros = _MACRO.findall(original.read_text(errors="replace")) if original.is_file() else []
    if not macros:
        work.ledger.remove(header)
        return
    lines = [
        f"#undef {name}\n#define {name}{parameters} __attribute__((optnone)) {body}\n"
        for name, parameters, body in macros
    ]
    header.parent.mkdir(parents=True, exist_ok=True)
    write_if_changed(header, f"#include_next <{_HEADER}>\n{''.join(lines)}")
