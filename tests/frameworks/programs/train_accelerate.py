"""A training loop on Accelerate, which leaves every choice to its launcher."""

import torch
from accelerate import Accelerator
from task import NUMBERS, STEPS, say
from torch_task import Mean, optimizer_for, shown

accelerator = Accelerator()
mean = Mean()
loader = torch.utils.data.DataLoader(torch.tensor(NUMBERS), batch_size=2)
model, optimizer, loader = accelerator.prepare(mean, optimizer_for(mean), loader)
for _ in range(STEPS):
    for batch in loader:
        optimizer.zero_grad()
        accelerator.backward(model(batch))
        optimizer.step()
say(
    f"rank {accelerator.process_index}/{accelerator.num_processes}"
    f" precision {accelerator.mixed_precision} weight {shown(mean.weight)}"
)
accelerator.end_training()
