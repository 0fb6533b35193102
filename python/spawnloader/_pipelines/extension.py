"""Loads the extension `_vision`, or says why it does not load."""

import importlib

from spawnloader._core.errors import PerformanceWarning, warn_once


def why_missing() -> str:
    """A build with the system's libjpeg-turbo fails after another package has loaded a plain libjpeg of that name."""
    try:
        importlib.import_module("spawnloader._vision")
    except ImportError as error:
        reason = f"the extension for native pipelines does not load: {error}"
        warn_once(
            f"{reason}. Pipelines run in Python, which is slower: install spawnloader's wheel", PerformanceWarning
        )
        return reason
    return ""
