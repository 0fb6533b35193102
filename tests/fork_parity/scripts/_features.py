"""Takes the settings as they are when it is imported."""

import dataclasses

import _options
from _options import BANDS, RATE

WINDOW = RATE // 40
_options.PLUGINS["features"] = lambda: WINDOW

if RATE >= 16000:

    class Filter:
        name = "wide"
else:

    class Filter:
        name = "narrow"


@dataclasses.dataclass
class Frames:
    hop: int = RATE // 100


def describe(rate=RATE):
    return rate, RATE, _options.RATE, WINDOW, list(BANDS), Filter.name, Frames().hop
