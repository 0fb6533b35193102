"""main() changes state that lives in the standard library's Python code, and then changes it back."""

import calendar
import copyreg
import decimal
import email.charset
import html.entities
import json
import logging
import pickle
import reprlib
import string
import textwrap
import urllib.parse

from _workers import show


class Token:
    pass


def state():
    return [
        calendar.monthcalendar(2020, 1)[0],
        str(decimal.Decimal(1) / 7),
        email.charset.Charset("house").input_charset,
        html.unescape("&logo;"),
        json.dumps([1, 2]),
        logging.getLevelName(23),
        type(pickle.loads(pickle.dumps(Token()))).__name__,
        reprlib.repr(list(range(9))),
        string.capwords("a b"),
        textwrap.TextWrapper.unicode_whitespace_trans.get(ord("_")),
        urllib.parse.urljoin("store://bucket/a/b", "c"),
    ]


def main():
    show(state)
    capwords = string.capwords
    calendar.setfirstweekday(calendar.SUNDAY)
    decimal.getcontext().prec = 4
    email.charset.add_alias("house", "utf-8")
    html.entities.html5["logo;"] = "@"
    json.JSONEncoder.item_separator = ";"
    logging.addLevelName(23, "NOTICE")
    copyreg.pickle(Token, lambda token: (str, ("token",)))
    reprlib.aRepr.maxlist = 2
    string.capwords = lambda text: capwords(text) + "!"
    textwrap.TextWrapper.unicode_whitespace_trans[ord("_")] = 32
    urllib.parse.uses_relative.append("store")
    urllib.parse.uses_netloc.append("store")
    show(state)
    calendar.setfirstweekday(calendar.MONDAY)
    decimal.getcontext().prec = 28
    del email.charset.ALIASES["house"], html.entities.html5["logo;"], copyreg.dispatch_table[Token]
    json.JSONEncoder.item_separator = ", "
    reprlib.aRepr.maxlist = 6
    string.capwords = capwords
    del textwrap.TextWrapper.unicode_whitespace_trans[ord("_")]
    urllib.parse.uses_relative.remove("store")
    urllib.parse.uses_netloc.remove("store")
    show(state)


if __name__ == "__main__":
    main()
