"""Usage: conda-create.py PREFIX SPEC...

Makes an environment from conda-forge. It uses the conda project's own library, which PyPI has,
since Debian packages none of conda's programs.
"""

import asyncio
import os
import sys

import rattler
from rattler.networking.middleware import RetryMiddleware


async def create(prefix: str, specs: list[str]) -> None:
    client = rattler.Client([RetryMiddleware()])
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(client=client),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records, prefix, client=client, execute_link_scripts=False, show_progress=False
    )


asyncio.run(create(sys.argv[1], sys.argv[2:]))
# The library's threads cannot be joined, and crash a Python that shuts down while one still runs.
os._exit(0)
