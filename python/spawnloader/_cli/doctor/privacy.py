"""Takes a user's folders and names out of a report."""

import contextlib
import getpass
import os
import platform
import re
import sys
import tempfile
from typing import Any

from spawnloader._core.extension import PACKAGE

_SEPARATOR = r"[\\/]+"
# This matches the folders of an absolute path. A folder's name may hold spaces, so it ends only at a separator.
_OTHER_PATH = re.compile(
    rf"""(?<![\w>.\\/])(?:[A-Za-z]:{_SEPARATOR}|\\\\+|/(?=[^\s/]+/))(?:[^\\/"'<>|:\n]+{_SEPARATOR})*"""
)
# Accounts with these names are nobody in particular, and the words also occur in ordinary messages.
_COMMON_NAMES = frozenset(["admin", "administrator", "root", "user", "python", "torch", "worker", "test"])


def _known_folders() -> dict[str, str]:
    folders = {
        os.path.expanduser("~"): "<home>",
        tempfile.gettempdir(): "<temp>",
        os.getcwd(): "<directory>",
        sys.base_prefix: "<python>",
        sys.prefix: "<python>",
        str(PACKAGE.parent): "<packages>",
    }
    return {folder: label for folder, label in folders.items() if os.path.dirname(folder) != folder}


def _names() -> list[str]:
    names = [platform.node(), os.path.basename(os.path.expanduser("~"))]
    with contextlib.suppress(OSError, KeyError, ImportError):  # Which of these it raises depends on the version.
        names.append(getpass.getuser())
    return [name for name in names if len(name) > 2 and name.lower() not in _COMMON_NAMES]


def _scrub_text(text: str) -> str:
    for folder, label in sorted(_known_folders().items(), key=lambda item: -len(item[0])):
        # Below the user's own folders the names are personal too, so only a file's own name is kept.
        below = "" if label in ("<python>", "<packages>") else rf"""(?:{_SEPARATOR}[^\\/"'<>|:\n]+(?=[\\/]))*"""
        pattern = _SEPARATOR.join(map(re.escape, re.split(_SEPARATOR, folder)))
        text = re.sub(rf"(?<![\w>]){pattern}(?![\w-]){below}", label, text, flags=re.IGNORECASE)
    text = _OTHER_PATH.sub("<folder>/", text)
    for name in _names():
        text = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "<name>", text, flags=re.IGNORECASE)
    return text


def scrub(value: Any) -> Any:
    """Returns a copy of JSON data with a label in place of each folder, of the user's name and of the machine's."""
    if isinstance(value, dict):
        return {key: scrub(each) for key, each in value.items()}
    if isinstance(value, list):
        return [scrub(each) for each in value]
    return _scrub_text(value) if isinstance(value, str) else value
