"""Logging that names the rank, and that only rank 0 fills."""

import logging
import socket
import sys

from ._identity import Identity


def parse_level(level: int | str) -> int:
    number = logging.getLevelName(level.strip().upper()) if isinstance(level, str) else level
    if not isinstance(number, int):
        raise ValueError(f"log_level is {level!r}; choose one such as 'DEBUG', 'INFO' or 'WARNING'")
    return number


def set_up_logging(identity: Identity, level: int) -> None:
    """Replaces the root logger's handlers that print; those for files and the like stay."""
    if identity.rank != 0:
        level = max(level, logging.ERROR)
    prefix = f"[{socket.gethostname()}:{identity.rank}/{identity.world_size}]".replace("%", "%%")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter(f"{prefix} %(asctime)s %(levelname)s %(message)s"))
    if identity.rank != 0:
        # A logger with a level of its own passes by the root's.
        handler.setLevel(level)
    root = logging.getLogger()
    for old in list(root.handlers):
        if isinstance(old, logging.StreamHandler) and old.stream in (sys.stdout, sys.stderr):
            root.removeHandler(old)
    root.addHandler(handler)
    root.setLevel(level)
