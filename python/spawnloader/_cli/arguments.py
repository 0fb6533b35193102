"""Argument types that the commands share."""

import argparse
import re


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive whole number, but got {text!r}")
    return int(text)


def count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, but got {text!r}")
    return int(text)


def size(text: str) -> int:
    """A number of bytes, as in 2000000, 2e9, 500MB or 1.5GiB."""
    found = re.fullmatch(r"(\d+\.?\d*(?:e\d\d?)?) ?(?:([kmgt])(i?))?b?", text.lower())
    value = found and int(float(found[1]) * (1024 if found[3] else 1000) ** " kmgt".index(found[2] or " "))
    if not value:
        raise argparse.ArgumentTypeError(f"expected a size such as 500MB or 2e9, but got {text!r}")
    return value
