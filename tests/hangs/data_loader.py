"""A worker of one rank's data loader waits for storage that never answers.

Of the kind of https://github.com/pytorch/pytorch/issues/87995
"""

import threading

import torch
from common import begin
from training import wrap


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        if rank == 1 and index == 5:
            threading.Event().wait()
        return torch.ones(4)


rank = begin()
model = wrap()
for batch in torch.utils.data.DataLoader(Samples(), batch_size=2, num_workers=1):  # culprit: 1
    model(batch).sum().backward()
