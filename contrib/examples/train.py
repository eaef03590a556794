"""A small, real DDP training that takes its identity from the usual PyTorch variables.

It fits a two-layer network to generated data, on NCCL where every rank has a GPU and on gloo
otherwise. Each step's global batch depends only on the step's number, so any number of ranks, and
any resumed run, arrives at the same weights up to rounding. It ends by proving that all ranks hold
the same weights.
"""

import argparse
import hashlib
import os
import socket
import sys
from pathlib import Path

import torch
import torch.distributed as dist

# Imported later, as the optimizer would, it keeps the process group alive past its destruction,
# and gloo's threads can then abort the interpreter as it exits.
import torch.distributed.nn
from torch import nn
from torch.nn.parallel import DistributedDataParallel

FEATURES = 16


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=positive, default=100, help="the step to train up to")
    parser.add_argument("--batch", type=positive, default=240, help="samples a step, in all")
    parser.add_argument(
        "--checkpoint", type=Path, help="a file that all ranks see: resumed from, and written to"
    )
    parser.add_argument("--every", type=positive, default=25, help="steps between checkpoints")
    return parser.parse_args()


def join_job() -> torch.device:
    """Opens the process group, of one process if no launcher has set RANK."""
    local_rank = int(os.environ.get("LOCAL_RANK", "0"))
    if torch.cuda.is_available():
        device, backend = torch.device("cuda", local_rank), "nccl"
        torch.cuda.set_device(device)
    else:
        device, backend = torch.device("cpu"), "gloo"
    if "RANK" in os.environ:
        dist.init_process_group(backend)
    else:
        dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
    return device


def global_batch(step: int, size: int) -> tuple[torch.Tensor, torch.Tensor]:
    inputs = torch.randn(size, FEATURES, generator=torch.Generator().manual_seed(step))
    return inputs, torch.sin(inputs[:, :1]) + 0.5 * inputs[:, 1:2] * inputs[:, 2:3]


def resume(path: Path | None, model: nn.Module, optimizer: torch.optim.Optimizer) -> int:
    """Gives the number of steps done. Rank 0 reads for all, so that all agree."""
    found = [None]
    if dist.get_rank() == 0 and path is not None and path.exists():
        found = [torch.load(path, map_location="cpu")]
    dist.broadcast_object_list(found)
    state = found[0]
    if state is None:
        return 0
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    report(f"resumed from {path} after step {state['step']}")
    return int(state["step"])


def save(path: Path, step: int, model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
    """Replaces the file in one go, so that a kill leaves the last checkpoint whole."""
    partial = path.with_name(path.name + ".partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    state = {"step": step, "model": model.state_dict(), "optimizer": optimizer.state_dict()}
    torch.save(state, partial)
    partial.replace(path)


def report(line: str) -> None:
    if dist.get_rank() == 0:
        print(line, flush=True)


def train(arguments: argparse.Namespace, device: torch.device) -> nn.Module:
    rank, world_size = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(FEATURES, 64), nn.Tanh(), nn.Linear(64, 1)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    done = resume(arguments.checkpoint, model, optimizer)
    parallel = DistributedDataParallel(model)

    for step in range(done + 1, arguments.steps + 1):
        inputs, targets = (
            part[rank::world_size].to(device) for part in global_batch(step, arguments.batch)
        )
        # DDP averages over the ranks; this weight keeps that right for unequal shares.
        loss = (parallel(inputs) - targets).square().sum() * world_size / arguments.batch
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % arguments.every == 0 or step == arguments.steps:
            total = loss.detach().clone()
            dist.all_reduce(total)
            report(f"step {step:4d}  loss {total.item() / world_size:.4f}")
            if rank == 0 and arguments.checkpoint is not None:
                save(arguments.checkpoint, step, model, optimizer)
    return model


def ranks_agree(model: nn.Module) -> bool:
    weights = torch.cat([parameter.detach().flatten() for parameter in model.parameters()])
    digest = hashlib.sha256(repr(weights.tolist()).encode()).hexdigest()[:16]
    everyone = [("", "")] * dist.get_world_size()
    dist.all_gather_object(everyone, (socket.gethostname(), digest))
    hosts = {host for host, _ in everyone}
    if any(other != digest for _, other in everyone):
        report(f"the ranks hold different weights: {everyone}")
        return False
    report(
        f"all {len(everyone)} rank(s) on {len(hosts)} host(s) hold the same weights "
        f"({dist.get_backend()}, sha256 {digest})"
    )
    return True


def main() -> int:
    arguments = parse_arguments()
    agreed = ranks_agree(train(arguments, join_job()))
    dist.destroy_process_group()
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
