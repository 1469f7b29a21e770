"""What clang's shortcuts save on the files that take them, and which functions they change.

A sample of those files is compiled with and without them at once, each drawn in proportion to its estimated cost.
WORKDIR must have passed the gate, and its generated files must exist. Errors are one standard error.
"""

import argparse
import re
import statistics
import subprocess
import tempfile
from pathlib import Path

from sampling import Tree, draws, ratio_with_error

from torchbuild.plan.shortcuts import OF_REGISTRATION

OVERLAY = re.compile(rf"-I.*/torchbuild/({'|'.join(OF_REGISTRATION)})")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("workdir", type=Path)
parser.add_argument("--files", type=int, default=12, help="how many compiles to draw")
arguments = parser.parse_args()
tree = Tree(arguments.workdir)
steps = [step for step in tree.steps if OVERLAY.search(step.flags)]


def operations(path):
    """Each function's instructions without their operands, which move with the layout, and without padding."""
    listing = subprocess.check_output(["objdump", "-dC", "--no-addresses", "--no-show-raw-insn", path], text=True)
    functions = re.findall(r"^<(.*)>:\n((?:\t.*\n)*)", listing, re.MULTILINE)
    return {name: re.findall(r"^\t(?!.*nop|xchg +%ax)(\S+)", body, re.MULTILINE) for name, body in functions}


by_hand, ours, shared, changed = [], [], 0, []
with tempfile.TemporaryDirectory() as scratch:
    plain, quicker = Path(scratch, "plain.o"), Path(scratch, "quicker.o")
    for step in draws(steps, arguments.files):
        without_overlay = [word for word in tree.command(step, plain) if not OVERLAY.fullmatch(str(word))]
        without, with_it = tree.side_by_side(without_overlay, tree.command(step, quicker))
        by_hand.append(without / step.seconds)
        ours.append(with_it / step.seconds)
        before, after = operations(plain), operations(quicker)
        shared += len(before.keys() & after.keys())
        changed += [name for name in before.keys() & after.keys() if before[name] != after[name]]
        print(
            f"{step.seconds:5.0f} s estimated {without:6.1f} s {with_it:6.1f} s  {Path(step.source).name}",
            flush=True,
        )

ratio, error = ratio_with_error(ours, by_hand)
print(*(f"changed: {name[:150]}" for name in sorted(changed)), sep="\n")
print(f"{len(changed)} of the {shared} functions that both objects have are changed")
minutes = sum(step.seconds for step in steps) * statistics.mean(by_hand) / 60
print(f"ratio {ratio:.2f} +- {error:.2f}, on {len(steps)} files that take {minutes:.0f} CPU-minutes by hand")
