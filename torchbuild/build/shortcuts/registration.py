"""Spare clang work on the code that registers operators, which runs once: the Python half of cmake/registration.cmake.

Each shortcut is a header that is read in place of the tree's. A tree that lacks the text to be changed gets none.
"""

import re
from collections.abc import Collection

from torchbuild.build.workspace import Workspace
from torchbuild.owned import write_if_changed
from torchbuild.plan.shortcuts import PLAIN_NEW, UNOPTIMISED_REGISTRATION

# Such a macro begins by declaring the function, which takes its attributes from there.
_MACRO = re.compile(r"^#define (TORCH_LIBRARY|_TORCH_LIBRARY_IMPL)(\(.*\))[\s\\]+(static void (?:.*\\\n)*.*)", re.M)
_MAKE_UNIQUE = re.compile(r"(std::unique_ptr<Base>>\s+make_unique_base\(.*\) \{\s+return )std::make_unique<Child>(.*);")


def _with_optnone(library_h: str) -> str | None:
    """Otherwise clang inlines the function's hundreds of calls, and may take longer over that than over the rest."""
    lines = [
        f"#undef {name}\n#define {name}{parameters} __attribute__((optnone)) {body}\n"
        for name, parameters, body in _MACRO.findall(library_h)
    ]
    return f"#include_next <torch/library.h>\n{''.join(lines)}" if lines else None


def _with_plain_new(kernel_function_h: str) -> str | None:
    """Each operator has a Child of its own, and make_unique instantiates a whole unique_ptr for it."""
    text, count = _MAKE_UNIQUE.subn(r"\1std::unique_ptr<Base>(new Child\2);", kernel_function_h)
    return text if count else None


# The folder on the include path, the header's name in it, and the change.
_OVERLAYS = {
    PLAIN_NEW: ("aten/src", "ATen/core/boxing/KernelFunction_impl.h", _with_plain_new),
    UNOPTIMISED_REGISTRATION: ("", "torch/library.h", _with_optnone),
}


def write_headers(work: Workspace, shortcuts: Collection[str]) -> None:
    for shortcut, (folder, name, change) in _OVERLAYS.items():
        original, overlay = work.tree / folder / name, work.build_dir / "torchbuild" / shortcut
        if shortcut in shortcuts and original.is_file() and (text := change(original.read_text(errors="replace"))):
            (overlay / name).parent.mkdir(parents=True, exist_ok=True)
            write_if_changed(overlay / name, text)
        else:
            work.ledger.remove(overlay)
