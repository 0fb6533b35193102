"""Settings that no Python variable holds are changed inside main(), and changed back."""

import decimal
import warnings

import torch
from _workers import show


def backends():
    found = torch.backends
    return found.mkldnn.enabled, found.cudnn.enabled, found.cudnn.benchmark, found.cudnn.deterministic


def decimals():
    return str(decimal.Decimal(1) / 0 if not decimal.getcontext().traps[decimal.DivisionByZero] else None)


def exponents():
    return str(decimal.Decimal(10).scaleb(20)), decimal.getcontext().Emax


def warning():
    try:
        warnings.warn("old format", FutureWarning, stacklevel=1)
    except FutureWarning:
        return "raised"


def main():
    flags = torch.backends
    flags.mkldnn.enabled, flags.cudnn.enabled, flags.cudnn.benchmark, flags.cudnn.deterministic = (
        False,
        False,
        True,
        True,
    )
    try:
        show(backends)
    finally:
        flags.mkldnn.enabled = flags.cudnn.enabled = True
        flags.cudnn.benchmark = flags.cudnn.deterministic = False
    with decimal.localcontext(decimal.Context(traps=[], capitals=0, Emax=99)), warnings.catch_warnings():
        warnings.simplefilter("error", (FutureWarning, SyntaxWarning))
        for function in (decimals, exponents, warning):
            show(function)
    for function in (backends, decimals, exponents):
        show(function)


if __name__ == "__main__":
    main()
