"""One rank's shard has a batch more than the others'."""

import torch.distributed as dist
from common import batches, begin, wrap

rank = begin()
model = wrap()
for batch in batches(5 if rank == 1 else 4):
    model(batch).sum().backward()  # culprit: 1
dist.barrier()
