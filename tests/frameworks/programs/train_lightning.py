"""Lightning's Trainer on two nodes of two processes. An epoch is one step."""

import argparse
import os
import time

import lightning
import torch
from task import NUMBERS, STEPS, say
from torch_task import Mean, optimizer_for, shown


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.mean = Mean()
        self.steps_here = 0

    def training_step(self, batch):
        self.steps_here += 1
        return self.mean(batch)

    def configure_optimizers(self):
        return optimizer_for(self)


class Stall(lightning.Callback):
    """Stands for a training that outlasts its first allocation."""

    def on_train_epoch_start(self, trainer, module):
        if trainer.global_step == 2 and "SLURM_RESTART_COUNT" not in os.environ:
            say("stalls")
            time.sleep(600)


parser = argparse.ArgumentParser()
parser.add_argument("--stall", action="store_true")
arguments = parser.parse_args()

module = Module()
trainer = lightning.Trainer(
    accelerator="cpu",
    strategy="ddp",
    devices=2,
    num_nodes=2,
    max_steps=STEPS,
    callbacks=[Stall()] if arguments.stall else [],
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
)
batch_size = len(NUMBERS) // trainer.world_size
trainer.fit(module, torch.utils.data.DataLoader(torch.tensor(NUMBERS), batch_size))
say(
    f"rank {trainer.global_rank}/{trainer.world_size} local {trainer.local_rank}"
    f" node {trainer.node_rank} {type(trainer.strategy.cluster_environment).__name__}"
    f" steps {module.steps_here} weight {shown(module.mean.weight)}"
)
