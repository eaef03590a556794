"""at_terminal.py [PROMPT LINE]... -- COMMAND...: runs COMMAND on a terminal of its own.

Types each LINE once its PROMPT has shown. Prints all that shows, and exits as COMMAND did.
"""

import contextlib
import os
import pty
import signal
import sys

split = sys.argv.index("--")
script, command = [os.fsencode(word) for word in sys.argv[1:split]], sys.argv[split + 1 :]
pid, terminal = pty.fork()
if pid == 0:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execvp(command[0], command)
fresh = b""
# A terminal ends with EIO.
with contextlib.suppress(OSError):
    while shown := os.read(terminal, 4096):
        os.write(1, shown.replace(b"\r", b""))
        fresh += shown
        if script and script[0] in fresh:
            os.write(terminal, script[1] + b"\n")
            script, fresh = script[2:], b""
status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
sys.exit(status if status >= 0 else 128 - status)
