"""Unpacks conda-forge's CPython for Windows: VERSION FOLDER. Runs in the toolbox, which has py-rattler."""

import asyncio
import sys

import rattler


async def fetch(version: str, folder: str) -> None:
    windows = rattler.GenericVirtualPackage(
        rattler.PackageName("__win"), rattler.Version("10"), rattler.BuildString("0")
    )
    records = await rattler.solve(
        ["conda-forge"], [f"python={version}"], platforms=["win-64", "noarch"], virtual_packages=[windows]
    )
    await rattler.install(records, target_prefix=folder, platform=rattler.Platform("win-64"), show_progress=False)


if __name__ == "__main__":
    asyncio.run(fetch(*sys.argv[1:]))
