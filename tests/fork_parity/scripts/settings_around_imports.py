"""Settings change before an import, after it, in main() and between epochs."""

import _options

_options.RATE = 16000

import _features
from _workers import show

_options.RATE = 22050


def settings():
    import _late

    return _features.describe(), _late.SEEN, {name: plugin() for name, plugin in _options.PLUGINS.items()}


def main():
    show(settings)
    _options.BANDS.append(80)
    _options.RATE = 44100
    _features.WINDOW = 1
    show(settings)
    _options.BANDS = ["rebound"]
    del _options.PLUGINS["features"]
    _features.Filter.name = "custom"
    show(settings)


if __name__ == "__main__":
    main()
