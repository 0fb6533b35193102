"""Unpacks conda-forge's packages: PLATFORM FOLDER SPECS... Runs in the toolbox, which has py-rattler."""

import asyncio
import os
import sys

import rattler


async def fetch(platform: str, folder: str, *specs: str) -> None:
    system = {"__win": "10"} if platform == "win-64" else {"__unix": "0", "__glibc": "2.28"}
    virtual = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in system.items()
    ]
    records = await rattler.solve(
        ["conda-forge"], list(specs), platforms=[platform, "noarch"], virtual_packages=virtual
    )
    await rattler.install(records, target_prefix=folder, platform=rattler.Platform(platform), show_progress=False)


if __name__ == "__main__":
    asyncio.run(fetch(*sys.argv[1:]))
    os._exit(0)  # rattler's threads may crash an interpreter that is shutting down.
