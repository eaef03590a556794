"""Rank 1 stops, and JAX's coordination service then aborts the others."""

import os
import signal
import time

import jax

jax.distributed.initialize(heartbeat_timeout_seconds=4)
if os.environ["RANK"] == "1":
    os.kill(os.getpid(), signal.SIGSTOP)
time.sleep(600)
