"""Each check calls one collective, and compares the values with what a single process computes."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterable
from typing import Any

import torch
import torch.distributed as dist

from . import check_names, traffic


class Unsupported(Exception):
    pass


class WrongValues(AssertionError):
    pass


def expect(got: Any, wanted: Any, what: str) -> None:
    got = got.cpu()
    wrong = ~torch.isclose(got, wanted, rtol=1e-4, atol=1e-5) if got.dtype == torch.float32 else got != wanted
    if wrong.any():
        first = int(wrong.flatten().nonzero()[0])
        raise WrongValues(
            f"wrong values: {what} gave {got.flatten()[first].item():g} at [{first}], "
            f"and a single process gives {wanted.flatten()[first].item():g}"
        )


def contribution(rank: int, length: int = traffic.VALUES) -> Any:
    """Differs by rank and by position, and is large enough to leave MPI's small-message path."""
    return (torch.arange(length) % 251 * (rank + 1) + rank).float()


def total(ranks: Iterable[int]) -> Any:
    return sum(contribution(rank).double() for rank in ranks).float()  # type: ignore[union-attr]


class Checks:
    def __init__(self, backend: str, device: Any) -> None:
        self.backend, self.device = backend, device
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        self.ranks = range(self.size)
        self.last = self.size - 1

    def named(self, name: str) -> Callable[[], None]:
        if name in check_names.DTYPES:
            return functools.partial(self.dtype, getattr(torch, name))
        if name in check_names.OPERATIONS:
            return functools.partial(self.operation, name.removeprefix("op_"))
        return getattr(self, name)  # type: ignore[no-any-return]

    def put(self, tensor: Any) -> Any:
        tensor = tensor.to(self.device, copy=True)
        if self.device.type == "cuda":
            torch.cuda.synchronize()  # PyTorch's MPI backend does not wait for the stream
        return tensor

    def mine(self) -> Any:
        return self.put(contribution(self.rank))

    def piece(self, sender: int, receiver: int) -> Any:
        return contribution(sender, 1000) + 7 * receiver

    def outgoing(self) -> Any:
        """A row for each rank."""
        return self.put(torch.stack([self.piece(self.rank, receiver) for receiver in self.ranks]))

    def incoming(self) -> Any:
        return torch.stack([self.piece(sender, self.rank) for sender in self.ranks])

    def blank_like(self, tensor: Any) -> Any:
        return self.put(torch.full_like(tensor, -1))

    def all_reduce(self) -> None:
        tensor = self.mine()
        try:
            with traffic.reported():
                dist.all_reduce(tensor)
                tensor = tensor.cpu()  # waits for a GPU's collective
        except RuntimeError as problem:
            if "CUDA tensor detected" in str(problem):
                raise Unsupported("this torch refuses GPU tensors on this MPI") from None
            raise
        expect(tensor, total(self.ranks), "all_reduce")

    def broadcast(self) -> None:
        for root in sorted({0, self.last}):
            dist.broadcast(tensor := self.mine(), root)
            expect(tensor, contribution(root), f"broadcast from rank {root}")

    def all_gather(self) -> None:
        gathered = [self.blank_like(contribution(0)) for _ in self.ranks]
        dist.all_gather(gathered, self.mine())
        expect(torch.stack(gathered), torch.stack([contribution(rank) for rank in self.ranks]), "all_gather")

    def round_a_ring(self, send: Callable[[Any, int], Any], receive: Callable[[Any, int], Any]) -> None:
        if self.size == 1:
            raise Unsupported("one rank has no peer")
        if (self.backend, self.device.type) == ("gloo", "cuda"):
            raise Unsupported("gloo sends only CPU tensors")  # it would crash
        mine, received = self.mine(), self.blank_like(contribution(0))
        left, right = (self.rank - 1) % self.size, (self.rank + 1) % self.size
        # Rank 0 alone sends first, so blocking sends cannot deadlock.
        if self.rank == 0:
            send(mine, right)
        receive(received, left)
        if self.rank != 0:
            send(mine, right)
        expect(received, contribution(left), f"recv from rank {left}")

    def send_recv(self) -> None:
        self.round_a_ring(dist.send, dist.recv)

    def isend_irecv(self) -> None:
        self.round_a_ring(lambda *what: dist.isend(*what).wait(), lambda *what: dist.irecv(*what).wait())

    def ddp(self) -> None:
        torch.manual_seed(0)
        alone = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
        inputs, targets = torch.randn(3, self.size, 4, 8), torch.randn(3, self.size, 4, 1)
        together = torch.nn.parallel.DistributedDataParallel(copy.deepcopy(alone).to(self.device))
        shard = (self.put(inputs[:, self.rank]), self.put(targets[:, self.rank]))
        for model, batches in ((alone, (inputs, targets)), (together, shard)):
            for batch, target in zip(*batches):  # noqa: B905  (Python 3.9 has no strict=)
                model.zero_grad()
                torch.nn.functional.mse_loss(model(batch), target).backward()
                with torch.no_grad():
                    for parameter in model.parameters():
                        parameter -= 0.1 * parameter.grad
        weights = [torch.nn.utils.parameters_to_vector(model.parameters()).detach() for model in (together, alone)]
        expect(weights[0], weights[1], "training with DistributedDataParallel")

    def barrier(self) -> None:
        dist.barrier(**({"device_ids": [self.device.index]} if self.backend == "nccl" else {}))

    def reduce(self) -> None:
        dist.reduce(tensor := self.mine(), self.last)
        if self.rank == self.last:
            expect(tensor, total(self.ranks), "reduce")

    def gather(self) -> None:
        gathered = [self.blank_like(row) for row in self.incoming()] if self.rank == self.last else None
        dist.gather(self.put(self.piece(self.rank, self.last)), gathered, self.last)
        if gathered:
            expect(torch.stack(gathered), self.incoming(), "gather")

    def scatter(self) -> None:
        wanted = self.piece(self.last, self.rank)
        pieces = list(map(self.put, self.outgoing())) if self.rank == self.last else None
        dist.scatter(received := self.blank_like(wanted), pieces, self.last)
        expect(received, wanted, "scatter")

    def all_gather_into_tensor(self) -> None:
        wanted = torch.cat([self.piece(sender, 0) for sender in self.ranks])
        dist.all_gather_into_tensor(gathered := self.blank_like(wanted), self.put(self.piece(self.rank, 0)))
        expect(gathered, wanted, "all_gather_into_tensor")

    def reduce_scatter(self) -> None:
        wanted = self.incoming().sum(0)
        dist.reduce_scatter(received := self.blank_like(wanted), list(map(self.put, self.outgoing())))
        expect(received, wanted, "reduce_scatter")

    def reduce_scatter_tensor(self) -> None:
        wanted = self.incoming().sum(0)
        dist.reduce_scatter_tensor(received := self.blank_like(wanted), self.outgoing().flatten())
        expect(received, wanted, "reduce_scatter_tensor")

    def all_to_all(self) -> None:
        received = [self.blank_like(row) for row in self.incoming()]
        dist.all_to_all(received, list(map(self.put, self.outgoing())))
        expect(torch.stack(received), self.incoming(), "all_to_all")

    def all_to_all_single(self) -> None:
        dist.all_to_all_single(received := self.blank_like(self.incoming()), self.outgoing())
        expect(received, self.incoming(), "all_to_all_single")

    def all_gather_object(self) -> None:
        gathered = [None] * self.size
        dist.all_gather_object(gathered, "x" * self.rank)
        if gathered != ["x" * rank for rank in self.ranks]:
            raise WrongValues(f"wrong values: all_gather_object gave {gathered!r:.80}")

    def subgroups(self) -> None:
        for members in filter(None, (self.ranks[::2], self.ranks[1::2], self.ranks)):
            group = dist.new_group(list(members))
            if self.rank in members:
                dist.all_reduce(tensor := self.mine(), group=group)
                expect(tensor, total(members), f"all_reduce among ranks {list(members)!r:.40}")

    def operation(self, name: str) -> None:
        # Each position has one rank that holds a 2 and one that holds a -1, so no product overflows.
        turns = [(torch.arange(1000) + rank) % (self.size + 2) for rank in self.ranks]
        values = torch.stack([1.0 + (turn == 0) - 2.0 * (turn == 1) for turn in turns])
        wanted = {"min": values.amin, "max": values.amax, "product": values.prod, "avg": values.mean}[name](0)
        dist.all_reduce(tensor := self.put(values[self.rank]), getattr(dist.ReduceOp, name.upper()))
        expect(tensor, wanted, f"all_reduce with {name.upper()}")

    def dtype(self, dtype: Any) -> None:
        # At most three ranks add to a position, so every sum is exact in every type, whatever the world's size.
        positions = torch.arange(1000)
        values = torch.stack([((positions + rank) % self.size < 3) * (positions % 5) for rank in self.ranks])
        scale = 1 + 2j if dtype.is_complex else 1
        mine = (values[self.rank] * scale).to(dtype)
        dist.all_reduce(tensor := self.put(mine))
        wanted = (values.sum(0) * scale).to(dtype)
        # UCC only logs that it cannot add a type, and PyTorch raises nothing.
        if self.backend == "ucc" and torch.equal(tensor.cpu(), mine) and not torch.equal(mine, wanted):
            raise Unsupported("ucc leaves the tensor unreduced, and raises no error")
        if dtype == torch.bool:  # some backends add the bytes, and leave a true that is not 1
            tensor = tensor.cpu().view(torch.uint8) != 0
        expect(tensor, wanted, f"all_reduce of {dtype}")
