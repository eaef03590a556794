"""A small model for the scripts that train."""

import torch

# DistributedDataParallel would import it, and the ranks would wait for each other meanwhile.
import torch._dynamo


def wrap(*layers):
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), *layers)
    return torch.nn.parallel.DistributedDataParallel(model)


def batches(count):
    return [torch.ones(2, 4)] * count
