"""Lets a PyInstaller application be its own host. A runtime hook takes over before the script can open a window."""

import sys
from pathlib import Path

FLAG = "--spawnloader-host"
can_host = False


def hook_folders() -> list[str]:
    return [str(Path(__file__).parent)]


def before_the_script() -> None:
    global can_host
    can_host = True
    if sys.argv[1:2] == [FLAG]:
        from spawnloader._host.main import main

        del sys.argv[1]
        main()
