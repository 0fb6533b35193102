"""Attributes that a type's way to pickle drops, and that matter only to samples after those that are checked."""

import datetime
import decimal
import io
import logging
import random
import sys

import numpy as np
from _workers import show
from PIL import Image


class Settings:
    def __init__(self, size):
        self.size, self.rare = size, {}

    def __reduce__(self):
        return Settings, (self.size,)


class Table:
    def __init__(self):
        self.squares = {number: number**2 for number in range(30)}

    def __getstate__(self):
        return {"squares": None}


class Day(datetime.date):
    def __new__(cls, number):
        return super().__new__(cls, 2020, 1, number)


class Money(decimal.Decimal):
    def __new__(cls, amount, unit):
        made = super().__new__(cls, amount)
        made.unit = unit
        return made


class Dice(random.Random):
    sides = 6

    def __init__(self, name):
        super().__init__(4)
        self.name = name


def success(self, text):
    return self.name, text, logging.SUCCESS


settings, table, day, money, dice = Settings(1), Table(), Day(3), Money("1.5", "euro"), Dice("red")
settings.rare[22], dice.sides = "rare", 20
Image.new("RGB", (8, 8), "red").save(file := io.BytesIO(), "PNG")
unread, loaded = Image.open(io.BytesIO(file.getvalue())), Image.open(file)
loaded.load()
unread.boxes, loaded.boxes, loaded._origin = np.arange(2), np.arange(3), "camera"
logging.SUCCESS, logging.Logger.success, sys.scale = 25, success, 5


def late():
    number = 2 * len(late.__dict__.setdefault("calls", []))
    late.calls.append(number)
    return settings.rare.get(number), table.squares[number] if number > 16 else 0


def subclasses():
    return day.day, money.unit, str(money), dice.name, dice.randrange(dice.sides)


def additions():
    return unread.boxes.tolist(), loaded.boxes.tolist(), loaded._origin, logging.getLogger("a").success("b"), sys.scale


try:
    for sys.scale in (5, 6):
        show(late, 24, 2)
        show(subclasses, 2, 2)
        show(additions, 2, 2)
finally:
    del logging.SUCCESS, logging.Logger.success, sys.scale
