"""Install programs from conda-forge into a folder: conda_install.py FOLDER SPEC...

It uses conda's own library from PyPI, so the machine needs no conda or micromamba.
"""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def main(folder, *specs):
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, folder, show_progress=False)


asyncio.run(main(*sys.argv[1:]))
# Rattler's threads can't be stopped, and may crash an interpreter that is shutting down:
# https://github.com/PyO3/pyo3-async-runtimes/issues/40
os._exit(0)
