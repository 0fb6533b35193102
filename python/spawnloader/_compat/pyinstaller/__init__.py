"""Lets a PyInstaller application be its own host. A runtime hook takes over before the script can open a window."""

from pathlib import Path

FLAG = "--spawnloader-host"
PROBE_FLAG = "--spawnloader-cuda-probe"
can_host = False


def hook_folders() -> list[str]:
    return [str(Path(__file__).parent)]
