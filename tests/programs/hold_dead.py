"""hold_dead.py PID UNTIL: keeps a killed process from its parent until the file UNTIL exists.

A stand-in for a GPU driver that takes its time to free a process's memory. A tracer hears of a
death first, and the parent only when the tracer lets go.
"""

import ctypes
import sys
import time
from pathlib import Path

PTRACE_SEIZE = 0x4206

if ctypes.CDLL(None).ptrace(PTRACE_SEIZE, int(sys.argv[1]), None, None) != 0:
    sys.exit("cannot trace")
Path("held").touch()
deadline = time.monotonic() + 100
while not Path(sys.argv[2]).exists() and time.monotonic() < deadline:
    time.sleep(0.05)
