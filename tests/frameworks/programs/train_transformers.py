"""The Transformers Trainer on a tiny GPT-2, checked against plain steps on the whole data."""

import copy
import os

import torch
import torch.distributed.nn  # see torch_task.py
from task import LEARNING_RATE, STEPS, fail_once_after, say
from transformers import (
    GPT2Config,
    GPT2LMHeadModel,
    HfArgumentParser,
    Trainer,
    TrainerCallback,
    TrainingArguments,
    set_seed,
)


class FailOnce(TrainerCallback):
    def on_step_begin(self, args, state, control, **_):
        fail_once_after(state.global_step, args.process_index)
        say(f"step {state.global_step + 1} of attempt {os.environ['TORCHELASTIC_RESTART_COUNT']}")


set_seed(0)
size = {"vocab_size": 16, "n_embd": 8, "n_layer": 1, "n_head": 2}
dropout = {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}
model = GPT2LMHeadModel(GPT2Config(**size, **dropout, bos_token_id=0, eos_token_id=0))
reference = copy.deepcopy(model)
tokens = torch.randint(16, (4, 6))
# Nothing predicts a row's first token, and the Trainer would count it in the loss's mean.
labels = tokens.index_fill(1, torch.tensor(0), -100)

parser = HfArgumentParser(TrainingArguments)
parser.set_defaults(
    output_dir="out",
    use_cpu=True,
    per_device_train_batch_size=2,
    max_steps=STEPS,
    optim="sgd",
    learning_rate=LEARNING_RATE,
    lr_scheduler_type="constant",
    max_grad_norm=0,
    disable_tqdm=True,
)
(arguments,) = parser.parse_args_into_dataclasses()
data = [{"input_ids": row, "labels": wanted} for row, wanted in zip(tokens, labels, strict=True)]
callbacks = [FailOnce()] if arguments.save_steps == 1 else []
trainer = Trainer(model=model, args=arguments, train_dataset=data, callbacks=callbacks)
trainer.train(resume_from_checkpoint=arguments.resume_from_checkpoint)

optimizer = torch.optim.SGD(reference.parameters(), lr=LEARNING_RATE)
for _ in range(STEPS):
    optimizer.zero_grad()
    reference(input_ids=tokens, labels=labels).loss.backward()
    optimizer.step()
torch.testing.assert_close(model.state_dict(), reference.state_dict(), rtol=0, atol=1e-5)
say(f"rank {arguments.process_index}/{arguments.world_size} has the weights of one process")
torch.distributed.destroy_process_group()
