"""A guarded script sets state inside native modules at its top level. It may warn."""

import codecs
import csv
import socket
import sqlite3

from _workers import show


class Point:
    pass


codecs.register_error("star", lambda error: ("*", error.end))
csv.register_dialect("colons", delimiter=":")
sqlite3.register_adapter(Point, lambda point: "a point")
socket.setdefaulttimeout(12)


def state():
    [adapted] = sqlite3.connect(":memory:").execute("select ?", [Point()]).fetchone()
    return b"a\xff".decode("ascii", "star"), next(csv.reader(["a:b"], "colons")), adapted, socket.getdefaulttimeout()


if __name__ == "__main__":
    show(state, 2, 2)
    show(state)
    socket.setdefaulttimeout(None)
    csv.unregister_dialect("colons")
