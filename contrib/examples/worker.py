"""A DDP training whose whole start-up is rankup.worker().

It runs under rankup, under torchrun and under plain python, on GPUs or on CPUs.
"""

import logging

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import rankup

STEPS = 100


def train(w: rankup.Worker) -> None:
    model: nn.Module = nn.Linear(16, 1).to(w.device)
    if w.backend:
        model = DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(1, STEPS + 1):
        inputs = torch.randn(64, 16, device=w.device)
        loss = (model(inputs) - inputs.sum(dim=1, keepdim=True)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        w.heartbeat()
        if step % 25 == 0:
            logging.info("step %d on %s: loss %.4f", step, w.device, loss.item())


if __name__ == "__main__":
    with rankup.worker(seed_per_rank=True) as worker:
        train(worker)
