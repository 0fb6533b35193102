"""Puts what `explain()` found on one screen, with what the user can act on first."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

_WIDTH = 150
_MOST_ROWS = 5
# Smaller ones are only in the dict.
_DEAR_SECONDS = 0.05
_LARGE_BYTES = 100_000
_SERVED = "served by the trainer"

Row = Sequence[str]


def of(found: Mapping[str, Any]) -> str:
    sections = {
        "Doubts and fallbacks": _doubts(found),
        "Hosts import": _imports(found["imports"]),
        "Workers use torch's own tensors": _tensors(found),
        "How the dataset reaches a worker": _items(found["items"]),
        "Pipeline": _pipeline(found["pipeline"]),
    }
    lines = [f"{found['loader']}: served by {found['served_by']}{found['reason'] and ', because '}{found['reason']}"]
    for title, rows in sections.items():
        lines += ["", title, *_table(rows)] if rows else []
    files = (f"{os.path.basename(each['file'])}:{line}" for each in found["run_again"] for line in each["lines"])
    lists = {
        "Statements that run again": list(files),
        "Imported only when used": found["deferred"],
        "Settings that travel": found["settings"],
    }
    if brief := [_list(title, names) for title, names in lists.items() if names]:
        lines += ["", *brief]
    return "\n".join(lines)


def _doubts(found: Mapping[str, Any]) -> list[Row]:
    served = (each for each in found["items"] if each["how"] == _SERVED)
    return [
        *((_SERVED, f"{each['path']} (a {each['type']}): {each['note']}") for each in served),
        *(("problem", each) for each in found["problems"]),
        *(("checked" if each["is_checked"] else "to check", each["doubt"]) for each in found.get("doubts", ())),
    ]


def _imports(imports: list[dict[str, Any]]) -> list[Row]:
    def cause(each: dict[str, Any]) -> str:
        package = each["packages"][0]
        is_held = each.get("path") and each["reason"].startswith("the dataset")  # Any other reason says more.
        return f"{each['path']} needs {package}" if is_held else f"{package}: {each['reason']}"

    dearest_first = sorted(imports, key=lambda each: -each["seconds"])
    return [(f"{each['seconds']:.2f} s", cause(each)) for each in dearest_first if each["seconds"] >= _DEAR_SECONDS]


def _tensors(found: Mapping[str, Any]) -> list[Row]:
    """The reason matters only if hosts do import torch. Its end says more than the start of a long path."""
    reason = found.get("light_tensors", {}).get("refused", "")
    has_torch = any("torch" in each["packages"] for each in found["imports"])
    return [(reason[4 - _WIDTH :],)] if reason and has_torch else []


def _items(items: list[dict[str, Any]]) -> list[Row]:
    """The large ones, and then those that a worker does not get as they are."""
    large = sorted((each for each in items if (each["size"] or 0) >= _LARGE_BYTES), key=lambda each: -each["size"])
    special = [each for each in items if each["size"] is None and each["how"] not in (_SERVED, "pickled", "shared")]
    return [
        (each["how"], each["path"], each["type"], _size(each["size"]), each["note"])
        for each in [*large, *special] or items[:1]
    ]


def _pipeline(steps: list[dict[str, Any]]) -> list[Row]:
    rows: list[Row] = [
        ("Python", each["path"], f"{each['step']}: {each['reason']}") for each in steps if not each["is_native"]
    ]
    native = [each for each in steps if each["is_native"]]
    if native:
        rows.insert(min(len(rows), _MOST_ROWS - 1), ("native", "", ", ".join(each["step"] for each in native)))
    return rows


def _size(size: int | None) -> str:
    if size is None:
        return ""
    return f"{size} B" if size < 10_000 else f"{size / 1e3:.0f} kB" if size < 10_000_000 else f"{size / 1e6:.0f} MB"


def _cut(text: str, width: int = _WIDTH) -> str:
    text = " ".join(text.splitlines())
    return text if len(text) <= width else f"{text[: width - 3]}..."


def _list(title: str, names: Sequence[str]) -> str:
    count = len(names)
    while count > 1 and len(title) + len(", ".join(names[:count])) > _WIDTH - 20:
        count = min(count - 1, _WIDTH)
    return _cut(f"{title}: {', '.join(names[:count])}" + f" and {len(names) - count} more" * (count < len(names)))


def _table(rows: list[Row]) -> Iterator[str]:
    shown = [[*(_cut(cell, _WIDTH // 3) for cell in row[:-1]), row[-1]] for row in rows[:_MOST_ROWS]]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    for row in shown:
        yield _cut(
            "  " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width).rstrip()
        )
    if len(rows) > _MOST_ROWS:
        yield f"  and {len(rows) - _MOST_ROWS} more, which are in the dict that explain() returns"
