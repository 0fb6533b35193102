"""`doctor --self-test`: runs the checks in another process, so that a crash or a hang costs only one of them."""

import collections
import contextlib
import json
import os
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any

from spawnloader._cli.doctor import checks, privacy

# The first import of torch can take minutes while a virus scanner reads it.
CHECK_SECONDS = 300.0
_EXIT_SECONDS = 20
_KEPT_LINES = 60
_START = "from spawnloader._cli.doctor import checks; checks.main()"


class _CheckProcess:
    """Runs checks in turn."""

    def __init__(self, names: list[str]) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, *names],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, "PYTHONIOENCODING": "utf-8"},
        )
        self._lines: queue.SimpleQueue[str] = queue.SimpleQueue()
        threading.Thread(target=self._read, daemon=True).start()
        self.is_usable = True

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            for line in output:
                # The C runtime of Windows writes a failed assertion in UTF-16, which would hide a path from `privacy`.
                self._lines.put(line.decode(errors="replace").replace("\0", "").rstrip())

    def next_result(self) -> dict[str, Any]:
        deadline = time.monotonic() + CHECK_SECONDS
        output: collections.deque[str] = collections.deque(maxlen=_KEPT_LINES)
        while time.monotonic() < deadline:
            # The pipe's end would not show a crash, because a process that it left behind may hold the pipe open.
            code = self._process.poll()
            try:
                line = self._lines.get(timeout=0.25)
            except queue.Empty:
                if code is None:
                    continue
                reason = f"the process that ran it ended with code {code}"
                break
            if line.startswith(checks.MARK):
                result: dict[str, Any] = json.loads(line.removeprefix(checks.MARK))
                return result | ({"output": list(output)} if output else {})
            if line:
                output.append(line)
        else:
            reason = f"it did not end within {CHECK_SECONDS:.0f} seconds"
        self.is_usable = False
        return {"status": "failed", "reason": reason, "output": list(output)}

    def close(self, seconds: float) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        self._process.kill()
        self._process.wait()


def _results(names: list[str]) -> Generator[dict[str, Any], None, None]:
    """Yields one result for each name. After a crash or a hang, a new process runs the rest."""
    done = 0
    while done < len(names):
        process = _CheckProcess(names[done:])
        try:
            while process.is_usable and done < len(names):
                result = process.next_result()
                done += 1
                yield result
        finally:
            process.close(_EXIT_SECONDS if process.is_usable and done == len(names) else 0)


def run(names: list[str], path: Path) -> bool:
    """Shows progress on stderr, and returns whether no check failed. The report is rewritten after each check."""
    report: dict[str, Any] = {"format": 1, "result": "interrupted", "checks": {}}

    def save() -> None:
        path.write_text(json.dumps(privacy.scrub(report), indent=2) + "\n")

    save()
    with contextlib.closing(_results(names)) as results:
        for number, name in enumerate(names, 1):
            _show(f"[{number:>2}/{len(names)}] {name:<18}", end="")
            start = time.monotonic()
            result = next(results)
            report["checks"][name] = result | {"seconds": (seconds := round(time.monotonic() - start, 1))}
            save()
            _show(f"{result['status']:<8}{seconds:>6.1f} s  {result.get('reason', '')}".rstrip())
    counts = collections.Counter(each["status"] for each in report["checks"].values())
    report["result"] = "failed" if counts["failed"] else "passed"
    save()
    _show(f"\n{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped.")
    _show(f"The report is {path.absolute()}. It holds no personal paths, so you can attach it to an issue.")
    return not counts["failed"]


def _show(text: str, end: str = "\n") -> None:
    print(text, end=end, file=sys.stderr, flush=True)
