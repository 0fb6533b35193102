"""Only workers import this."""

import _options

SEEN = _options.RATE
