"""PyInstaller runs this before the application's script."""

import sys

from spawnloader import _pyinstaller

_pyinstaller.can_host = True
if sys.argv[1:2] == [_pyinstaller.FLAG]:
    from spawnloader._host.main import main

    del sys.argv[1]
    main()
