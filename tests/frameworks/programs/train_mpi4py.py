"""MPI and PyTorch in one program: MPI hands out the data, and DDP trains on it."""

import torch
import torch.distributed as dist
from mpi4py import MPI
from task import say
from torch_task import Mean, share, shown, train

world = MPI.COMM_WORLD
dist.init_process_group("gloo")
shares = [share(rank, world.size) for rank in range(world.size)] if world.rank == 0 else None
model = Mean()
train(torch.nn.parallel.DistributedDataParallel(model), world.scatter(shares))
say(
    f"mpi {world.rank}/{world.size} sum {world.allreduce(world.rank + 1)}"
    f" torch {dist.get_rank()}/{dist.get_world_size()} weight {shown(model.weight)}"
)
dist.destroy_process_group()
