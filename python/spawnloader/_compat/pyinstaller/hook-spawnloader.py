"""Tells PyInstaller of the modules that are imported by name, and of the host executable."""

from PyInstaller.utils.hooks import collect_data_files, collect_submodules

hiddenimports = collect_submodules(
    "spawnloader", lambda name: not any(part in name for part in (".bench", ".demo", "-"))
)
# Our code imports these only after the application has, so they are bundled only if the application needs them.
excludedimports = ["cv2", "h5py", "lmdb", "netCDF4", "openslide", "rasterio", "soundfile", "torchvision"]
datas = collect_data_files("spawnloader", includes=["spawnloader-host*"])
