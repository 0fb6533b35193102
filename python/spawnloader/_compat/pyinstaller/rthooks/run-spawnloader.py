"""PyInstaller runs this before the application's script."""

import sys

from spawnloader._compat import pyinstaller

pyinstaller.can_host = True
if sys.argv[1:2] == [pyinstaller.FLAG]:
    from spawnloader._worker.main import main

    del sys.argv[1]
    main()
elif sys.argv[1:2] == [pyinstaller.PROBE_FLAG]:
    from spawnloader._cuda import probe

    probe.answer(*sys.argv[2:])
    sys.exit(0)
