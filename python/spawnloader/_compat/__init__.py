"""The private names of torch, multiprocessing, frameworks and PyInstaller that spawnloader relies on."""
