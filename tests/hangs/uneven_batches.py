"""One rank's shard has a batch more than the others'.

Of the kind of https://github.com/Lightning-AI/pytorch-lightning/issues/9851
"""

import torch.distributed as dist
from common import begin
from training import batches, wrap

rank = begin()
model = wrap()
for batch in batches(5 if rank == 1 else 4):
    model(batch).sum().backward()  # culprit: 1
dist.barrier()
