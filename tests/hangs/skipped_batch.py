"""One rank skips a batch whose loss is not a number, and so ends its epoch a step early.

Of the kind of https://github.com/NVIDIA-NeMo/Automodel/pull/2468
"""

import torch.distributed as dist
from common import begin
from training import batches, wrap

rank = begin()
model = wrap()
for step, batch in enumerate(batches(5)):
    loss = model(batch * float("nan") if (rank, step) == (2, 3) else batch).sum()
    if loss.isnan():
        continue
    loss.backward()
dist.barrier()  # culprit: 2
