"""Hydra's style. Its checkpoints have names like Lightning's, which its grammar wants in quotes."""

import os
from pathlib import Path

import hydra
from task import STEPS, fail_once_after, say


@hydra.main(version_base=None)
def main(config):
    done = int(Path(config.ckpt_path).read_text()) if "ckpt_path" in config else 0
    Path("ckpt").mkdir(exist_ok=True)
    for step in range(done + 1, STEPS + 1):
        Path(f"ckpt/step={step}.ckpt").write_text(str(step))
        fail_once_after(step, rank=int(os.environ["RANK"]), failing=0)
    say(f"went on after step {done}")


main()
