"""Install programs from conda-forge into a folder, for this system or another.

python conda_forge.py FOLDER PLATFORM PACKAGE...
"""

import asyncio
import sys
import tempfile
from pathlib import Path

import rattler


async def install(folder, platform, *packages):
    system = rattler.Platform(platform)
    native = str(system) == str(rattler.Platform.current())
    with tempfile.TemporaryDirectory() as downloads:
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            rattler.Gateway(Path(downloads)),
            platforms=[system, "noarch"],
            virtual_packages=rattler.VirtualPackage.detect() if native else None,
        )
        await rattler.install(
            records, folder, Path(downloads), platform=system, execute_link_scripts=False, show_progress=False
        )


if __name__ == "__main__":
    asyncio.run(install(*sys.argv[1:]))
