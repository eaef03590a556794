"""Rank 0 evaluates the wrapped model alone, whose forward pass broadcasts its buffers.

Of the kind of https://github.com/pytorch/pytorch/issues/54059
"""

import torch
import torch.distributed as dist
from common import begin
from training import batches, wrap

rank = begin()
model = wrap(torch.nn.BatchNorm1d(4))
for batch in batches(3):
    model(batch).sum().backward()
if rank == 0:
    with torch.no_grad():
        model(torch.ones(2, 4))  # culprit: 0
dist.barrier()
