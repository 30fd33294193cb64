"""Install programs from conda-forge into a folder: conda_install.py FOLDER SPEC...

It uses conda's own library from PyPI, so the machine needs no conda or micromamba.
"""

import asyncio
import sys

from rattler import VirtualPackage, install, solve


async def main(folder, *specs):
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, folder, show_progress=False)


asyncio.run(main(*sys.argv[1:]))
