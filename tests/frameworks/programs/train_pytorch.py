"""DDP, FSDP on a two-dimensional DeviceMesh, and subgroups, as written for torchrun."""

import os

import torch
import torch.distributed as dist
from task import say
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch_task import Mean, share, shown, train


def sum_of_ranks(group):
    total = torch.tensor(dist.get_rank())
    dist.all_reduce(total, group=group)
    return total.item()


def main():
    rank, world_size = dist.get_rank(), dist.get_world_size()
    batch = share(rank, world_size)

    replicated = torch.nn.parallel.DistributedDataParallel(Mean())
    train(replicated, batch)

    shape = int(os.environ["GROUP_WORLD_SIZE"]), int(os.environ["LOCAL_WORLD_SIZE"])
    mesh = init_device_mesh("cpu", shape, mesh_dim_names=("across", "within"))
    sharded = fully_shard(Mean(), mesh=mesh)
    train(sharded, batch)

    node, _ = dist.new_subgroups(shape[1])
    say(
        f"rank {rank}/{world_size} ddp {shown(replicated.module.weight)}"
        f" fsdp {shown(sharded.weight.full_tensor())} shard {sharded.weight.to_local().numel()}"
        f" node {sum_of_ranks(node)} across {sum_of_ranks(mesh.get_group('across'))}"
    )


dist.init_process_group("gloo")
main()
dist.barrier()
dist.destroy_process_group()
