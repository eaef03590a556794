"""Prints how often a signal has come, once the file `enough` exists. It needs no PyTorch."""

import os
import signal
import sys

number = signal.Signals["SIG" + sys.argv[1]]
rank = os.environ["RANK"]
if "--own-group" in sys.argv:
    os.setpgid(0, 0)
signal.pthread_sigmask(signal.SIG_BLOCK, [number])
with open(f"ready.{rank}", "w") as file:
    print(os.getppid(), file=file)
count = 0
while not os.path.exists("enough"):
    if signal.sigtimedwait([number], 0.01):
        count += 1
        open(f"got.{rank}", "w").close()
os.write(1, f"{rank} got {count}\n".encode())
