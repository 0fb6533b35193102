"""main() sets state inside native modules, and changes it between epochs. It may warn."""

import codecs
import csv
import gc

from _workers import show


def state():
    return "é".encode("ascii", "chosen"), next(csv.reader(["a:b;c"], "chosen")), gc.get_threshold()[0]


def main():
    thresholds = gc.get_threshold()
    for number, mark in enumerate(":;"):
        codecs.register_error("chosen", lambda error, mark=mark: (mark, error.end))
        csv.register_dialect("chosen", delimiter=mark)
        gc.set_threshold(900 + number)
        show(state, 2, 2)
    gc.set_threshold(*thresholds)
    csv.unregister_dialect("chosen")


if __name__ == "__main__":
    main()
