"""What the scripts share: a process group, a small model and its training step."""

import torch
import torch.distributed as dist


def begin():
    dist.init_process_group("gloo")
    return dist.get_rank()


def wrap(*layers):
    return torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(torch.nn.Linear(4, 4), *layers))


def batches(count):
    return [torch.ones(2, 4)] * count
