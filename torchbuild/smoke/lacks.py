"""What a torch cannot be used for, given the checks that its mpi backend called unsupported."""

from torchbuild.model import Finding, Report, note

_NEEDED_BY = {
    "FSDP and DeepSpeed's ZeRO-3": {"all_gather_into_tensor", "reduce_scatter_tensor"},
    "tensor parallelism": {"all_gather_into_tensor", "reduce_scatter_tensor"},
    "FSDP2 (fully_shard)": {"op_avg"},
    "DDP on a model with boolean buffers": {"bool"},
    "gradients in bfloat16": {"bfloat16"},
    "gradients in float16": {"float16"},
    "ReduceOp.AVG": {"op_avg"},
}


def of_mpi_backend(report: Report) -> list[Finding]:
    """A note for the end of a source build, if PyTorch's own backend lacks anything with CPU tensors."""
    results = (result for result in report.results if (result.backend, result.device) == ("mpi", "cpu"))
    lacking = [result.check for result in results if result.status == "unsupported"]
    if not lacking or any(result.world_size == 1 for result in report.results):
        return []
    cause = f"PyTorch's own MPI backend lacks {', '.join(lacking)}."
    if ruled_out := [use for use, needs in _NEEDED_BY.items() if needs.intersection(lacking)]:
        cause += f" Over mpi, that rules out: {'; '.join(ruled_out)}."
    fix = "torchbuild build --addon --replace puts in torchbuild's backend, which has them all, in minutes"
    return [note("mpi-backend-lacks", cause, fix)]
