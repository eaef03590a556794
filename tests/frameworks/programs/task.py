"""What the programs here learn: the mean of four numbers, by gradient descent on one weight.

Each step takes the weight halfway to the mean, so it ends at 3.5. No one or two of the numbers
have that mean, so a rank whose gradients are not averaged with all others' ends elsewhere.
"""

import os
import signal
import socket

NUMBERS = [1.0, 2.0, 3.0, 10.0]
STEPS = 3
LEARNING_RATE = 0.25


def say(text):
    """One write, so that the ranks' lines do not mix. Tests pick the lines out by their prefix."""
    os.write(1, f"\nresult: {socket.gethostname()} {text}\n".encode())


def fail_once_after(step, rank, failing=1):
    """Kills one rank before the last step, in a job's first attempt."""
    if (step, rank, os.environ["TORCHELASTIC_RESTART_COUNT"]) == (STEPS - 1, failing, "0"):
        os.kill(os.getpid(), signal.SIGKILL)
