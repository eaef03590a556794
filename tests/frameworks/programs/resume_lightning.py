"""Lightning's Trainer with its own checkpoints. An epoch is one step."""

import argparse

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from task import NUMBERS, STEPS, fail_once_after, say
from torch_task import Mean, optimizer_for, shown


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.mean = Mean()
        self.steps_here = 0

    def on_train_epoch_start(self):
        fail_once_after(self.global_step, self.global_rank)

    def training_step(self, batch):
        self.steps_here += 1
        return self.mean(batch)

    def configure_optimizers(self):
        return optimizer_for(self)


parser = argparse.ArgumentParser()
parser.add_argument("--ckpt_path")
arguments = parser.parse_args()

module = Module()
trainer = lightning.Trainer(
    accelerator="cpu",
    strategy="ddp",
    devices=1,
    num_nodes=2,
    max_steps=STEPS,
    callbacks=[ModelCheckpoint("ckpt", save_last=True)],
    logger=False,
    enable_progress_bar=False,
)
data = torch.utils.data.DataLoader(torch.tensor(NUMBERS), len(NUMBERS) // trainer.world_size)
trainer.fit(module, data, ckpt_path=arguments.ckpt_path)
say(f"steps {module.steps_here} weight {shown(module.mean.weight)}")
