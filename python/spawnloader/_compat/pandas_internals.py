"""The private names of pandas that spawnloader uses."""

import sys
from typing import Any

from spawnloader._core.introspection import is_constant


def options() -> dict[str, Any]:
    """The options that hold plain values. `get_option` would warn of each one that is deprecated."""
    found = {}
    groups = [("", getattr(sys.modules.get("pandas._config.config"), "_global_config", {}))]
    for prefix, group in groups:
        for name, value in group.items():
            if isinstance(value, dict):
                groups.append((f"{prefix}{name}.", value))
            elif is_constant(value) and not name.startswith("encoding"):
                found[prefix + name] = value
    return found
