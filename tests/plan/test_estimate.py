"""The plan's time and disk, beside what real builds took (docs/speed.md)."""

import pytest

from tests.plan.test_inherited import SITE
from tests.plan.test_properties import plan_for
from torchbuild.model import Request

CLANG = {"CC": "/sw/clang19.1.7/cc", "CXX": "/sw/clang19.1.7/c++"}


@pytest.mark.parametrize(
    ("asked", "cpu_hours"),
    [
        ({"torch": "2.14.1", "profile": "full"}, 12.5),
        ({"torch": "2.14.1", "profile": "quick"}, 3.5),
        ({"source": "debian", "profile": "lean", "no_shortcuts": True}, 6.5),
    ],
)
def test_the_time_is_that_of_the_tree_which_is_built(asked, cpu_hours):
    plan = plan_for(SITE, Request(jobs=2, **asked))
    assert plan.estimated_seconds * 2 / 3600 == pytest.approx(cpu_hours, rel=0.1)


@pytest.mark.parametrize(
    ("asked", "peak_gb"),
    [
        ({"source": "debian", "profile": "lean", "settings": CLANG}, 2.1),
        ({"torch": "2.14.1", "profile": "lean", "settings": CLANG}, 2.4),
        ({"torch": "2.14.1", "profile": "full"}, 8.0),
        ({"torch": "2.14.1", "profile": "quick"}, 4.7),
    ],
)
def test_the_disk_is_not_overstated_so_far_that_a_build_which_fits_is_refused(asked, peak_gb):
    plan = plan_for(SITE, Request(**asked))
    assert peak_gb <= plan.estimated_disk_bytes / 2**30 < 2 * peak_gb
