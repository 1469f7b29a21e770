"""What gcc's shortcuts save on a configured tree, and whether the objects stay the same.

A seeded sample of all its compiles is run with and without them, each drawn in proportion to its estimated cost.
WORKDIR must have passed the gate, and its generated files must exist. Errors are one standard error.
"""

import argparse
import os
import statistics
import tempfile
from pathlib import Path

from sampling import Tree, draws, ratio_with_error, standard_error

from torchbuild import data
from torchbuild.build import shortcuts

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("workdir", type=Path)
parser.add_argument("--files", type=int, default=30, help="how many compiles to draw")
arguments = parser.parse_args()
tree = Tree(arguments.workdir)
build, steps = tree.build, tree.steps
estimate = sum(step.seconds for step in steps)

with tempfile.TemporaryDirectory() as scratch:
    folder, plain, quicker = Path(scratch, "shortcuts"), Path(scratch, "plain.o"), Path(scratch, "quicker.o")
    launcher = ["sh", Path(scratch, "launcher")]
    launcher[1].write_text((data.CMAKE / "launcher.sh").read_text())
    users = shortcuts.list_precompiled_headers(shortcuts.cxx_among(steps, build), build, folder)
    shortcuts.list_for_large_heap(shortcuts.cxx_among(steps, build), build, folder)
    lists = list(folder.glob("*.users"))
    header_of = {line: file.with_suffix(".h") for file in lists for line in file.read_text().splitlines()}
    print(f"{users} of {len(steps)} files take one of {len(lists)} precompiled headers")
    print("estimated  by hand  with them; + has a precompiled header", flush=True)

    # Each draw gives a figure for the whole build, in minutes.
    by_hand, saved, making, sizes = [], [], [], []
    for step in draws(steps, arguments.files):
        header = header_of.get(step.source)
        if header and not Path(f"{header}.gch").exists():
            Path(f"{header}.claimed").mkdir()
            (seconds,) = tree.side_by_side(
                [*tree.command(step, f"{header}.gch")[:-1], "-w", "-x", "c++-header", header]
            )
            making.append(seconds * len(lists) / 60)
            sizes.append(Path(f"{header}.gch").stat().st_size)
        without, with_it = tree.side_by_side(tree.command(step, plain), [*launcher, *tree.command(step, quicker)])
        verdict = "same" if plain.read_bytes() == quicker.read_bytes() else "DIFFERENT"
        by_hand.append(without / step.seconds * estimate / 60)
        saved.append((without - with_it) / step.seconds * estimate / 60)
        name = os.path.relpath(step.source, build.parent) + (" +" if header else "")
        print(
            f"{step.seconds:7.1f} s {without:6.1f} s {with_it:8.1f} s  {verdict}  {name}",
            flush=True,
        )

for label, minutes in {"by hand": by_hand, "saved": saved, "making the headers": making}.items():
    print(f"{label:20} {statistics.mean(minutes):6.1f} +- {standard_error(minutes):4.1f} CPU-minutes")
gain, error = ratio_with_error(saved, by_hand)
cost = statistics.mean(making) / statistics.mean(by_hand)
print(f"ratio {1 - gain + cost:.2f} +- {error:.2f}; estimated {estimate / 60:.0f} CPU-minutes by hand")
print(f"disk {statistics.mean(sizes) * len(lists) / 2**30:.1f} GB")
