"""Reduces a raster that is open for reading to a way of opening it again."""

from typing import Any

import rasterio

from spawnloader._core.errors import TransferError
from spawnloader._transfer import registry
from spawnloader._transfer.reducers import file_paths


def _reduce(raster: Any) -> Any:
    if raster.closed or raster.mode != "r":
        raise TransferError("it is closed or open for writing")
    name = str(raster.name)
    is_remote = "://" in name and not name.startswith(("file:", "zip:", "tar:"))
    # A VRT is read whole, and then closed.
    path = name if is_remote else file_paths.of_name(name, is_kept_open=raster.driver != "VRT")
    settings = rasterio.env.getenv() if rasterio.env.hasenv() else {}
    return _open, (path, raster.driver, dict(raster.options), settings)


def _open(path: str, driver: str, options: dict[str, Any], settings: dict[str, Any]) -> Any:
    with rasterio.Env(**settings):
        return rasterio.open(path, driver=driver, sharing=False, **options)


registry.register(rasterio.io.DatasetReader, _reduce, "reopened")
