"""Reconstructions of the layouts that the reconstructed sites do not have."""

import shutil
import venv

from tests.command import script
from tests.fixtures import sites
from torchbuild import source
from torchbuild.detect import detect
from torchbuild.model import Request
from torchbuild.plan import resolve_best


def found_under(root, items):
    return [item for item in items if item.prefix.startswith(str(root))]


def test_debian_s_toolkit_is_rooted_above_its_multiarch_folder(tmp_path):
    sites.cuda(tmp_path / "usr", "11.8", 11, (70, 80), lib="lib/x86_64-linux-gnu")
    (tmp_path / "usr/lib/nvidia-cuda-toolkit").mkdir()
    (cuda,) = found_under(tmp_path, detect(env={"PATH": f"{tmp_path}/usr/bin"}).cuda)
    assert (cuda.prefix, cuda.layout, cuda.missing, cuda.max_gcc) == (str(tmp_path / "usr"), "debian", (), 11)


def test_an_nvcc_script_far_from_its_toolkit_is_asked_where_that_is(tmp_path):
    sites.cuda(tmp_path / "toolkit", "12.6", 13, (90, 100, 80))
    script(tmp_path / "bin/nvcc", f"echo '#$ _HERE_={tmp_path}/toolkit/bin' >&2")
    (cuda,) = found_under(tmp_path, detect(env={"PATH": f"{tmp_path}/bin:/bin"}).cuda)
    assert (cuda.prefix, cuda.architectures) == (str(tmp_path / "toolkit"), ("8.0", "9.0", "10.0"))


def as_pip_installs(toolkit):
    """As cuda-toolkit 13.0.2 does: no unversioned names, and no stub of the driver."""
    shutil.rmtree(toolkit / "lib/stubs")
    for library in list(toolkit.glob("lib/*.so")):
        library.rename(f"{library}.13")


def test_pip_s_toolkit_outside_an_environment_is_refused_with_the_reason(tmp_path):
    toolkit = sites.cuda(tmp_path / "nvidia/cu13", "13.0", 15, (80,), lib="lib")
    as_pip_installs(toolkit)
    request = Request(cuda=str(toolkit))
    plan = resolve_best(detect(request), source.describe(request), request)
    (cause,) = (finding.cause for finding in plan.findings if finding.id == "cuda-partial")
    assert "under versioned names only" in cause


def test_pip_s_wheels_in_the_target(tmp_path):
    venv.create(tmp_path, symlinks=True)
    (packages,) = tmp_path.glob("lib/python*/site-packages")
    sites.nccl(packages / "nvidia/nccl", "2.27.5", 22705)
    sites.cudnn(packages / "nvidia/cudnn", "9.10.2")
    toolkit = sites.cuda(packages / "nvidia/cu13", "13.0", 15, (80,), lib="lib")
    as_pip_installs(toolkit)
    site = detect(prefix=str(tmp_path), env={"PATH": "/nowhere"})
    (found,) = found_under(tmp_path, site.cuda)
    assert found.layout == "pip"
    # The driver's own library, where the machine has one, does for its stub.
    lacked = tuple(name for name in found.missing if name != "the driver's stub library")
    assert lacked == ("cudart", "cublas", "cufft", "curand", "cusolver", "cusparse", "nvrtc")
    assert [(n.library, n.library_version) for n in site.nccl[:1]] == [
        (f"{packages}/nvidia/nccl/lib/libnccl.so.2", "2.27.5")
    ]
    assert site.cudnn[0].version == "9.10.2"
