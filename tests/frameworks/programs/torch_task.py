"""The task's model and data in PyTorch."""

import torch

# Imported after init_process_group, as optimizers do, it keeps gloo's threads alive into the
# interpreter's exit, where they can abort.
import torch.distributed.nn
from task import LEARNING_RATE, NUMBERS, STEPS


class Mean(torch.nn.Module):
    """Gives the loss. It holds the weight twice, so that there is something to shard."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(2))

    def forward(self, batch):
        return (self.weight - batch[:, None]).square().mean(0).sum()


def share(rank, world_size):
    return torch.tensor(NUMBERS[rank::world_size])


def optimizer_for(model):
    return torch.optim.SGD(model.parameters(), lr=LEARNING_RATE)


def train(model, batch):
    optimizer = optimizer_for(model)
    for _ in range(STEPS):
        optimizer.zero_grad()
        model(batch).backward()
        optimizer.step()


def shown(weight):
    return " ".join(f"{value:g}" for value in sorted(set(weight.tolist())))
