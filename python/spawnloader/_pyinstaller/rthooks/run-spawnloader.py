from spawnloader import _pyinstaller

_pyinstaller.before_the_script()
