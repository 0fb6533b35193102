"""The ways in which people start Python."""

import json
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import spawnloader
import venvs
from support import CUDA_DOUBLE, WINDOWS, run_python, start_python, write

pytestmark = [pytest.mark.usefixtures("folder"), pytest.mark.timeout(900)]
SCRIPT = """
import json, os, sys
import spawnloader
def facts(_):
    return [sys.prefix, sys.executable, sys.flags.utf8_mode, sys.flags.no_user_site, os.getcwd()]
[theirs] = spawnloader.DataLoader([0], num_workers=1, collate_fn=facts, timeout=200)
[(_, _, program)] = spawnloader._core.pools.pool().view()[0]
with open("result.json", "a") as file:
    json.dump({"same": theirs == facts(0), "prefix": sys.prefix, "program": os.path.basename(program)}, file)
"""
HOST = spawnloader._core.extension.HOST_PROGRAM.name


def result_of(python, *arguments, **options):
    done = subprocess.run([python, *arguments], input=b"", capture_output=True, timeout=600, **options)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    result = json.loads(Path("result.json").read_text())  # It would hold two if the script had run again.
    assert result["same"]
    return result


@pytest.mark.parametrize("flags", [(), ("-I",), ("-X", "utf8")], ids=str)
def test_flags_reach_the_worker(flags):
    assert result_of(sys.executable, *flags, write("train.py", SCRIPT))["prefix"] == sys.prefix


@pytest.mark.parametrize("maker", venvs.MAKERS)
def test_a_virtual_environment_with_an_awkward_name(maker, folder):
    result = result_of(venvs.make(maker, place := folder / "my envs" / "é 环境"), write("tráin me.py", SCRIPT))
    assert Path(result["prefix"]) == place
    assert result["program"] == HOST or not WINDOWS


def test_a_module_past_260_characters(folder):
    deep = folder.joinpath(*["long name " * 5 + "x"] * 6)
    write(deep / "helper.py", "def double(value): return 2 * value")
    ending = (
        "import helper; assert list(spawnloader.DataLoader([4], None, num_workers=1, collate_fn=helper.double)) == [8]"
    )
    assert len(str(deep)) > 260
    # Not the script too: from such a one, `import torch` itself fails under Wine.
    result_of(sys.executable, write("train.py", f"{SCRIPT}sys.path.append({str(deep)!r})\n{ending}"))


@pytest.mark.parametrize("fault", ["missing", "refused"])
def test_a_host_executable_that_cannot_be_used(fault, folder):
    package = shutil.copytree(Path(spawnloader.__file__).parent, folder / "spawnloader")
    (package / HOST).unlink() if fault == "missing" else (package / HOST).write_bytes(b"\0not a program")
    assert result_of(sys.executable, write("train.py", SCRIPT))["program"].startswith("python")


def test_coverage():
    result_of(sys.executable, "-m", "coverage", "run", write("train.py", SCRIPT))
    assert Path(".coverage").exists()


def test_a_pyinstaller_application_is_its_own_host_and_cuda_probe_and_starts_once(folder):
    # torch stays outside the bundle, which would take many minutes, so the standard modules that it needs are named.
    listing = (
        "import sys, torch; print(*(name for name in sys.modules if name.split('.')[0] in sys.stdlib_module_names))"
    )
    hidden = [f"--hidden-import={name}" for name in run_python("-c", listing)[0].split()]
    outside = f"import sys; sys.path.append({sysconfig.get_path('purelib')!r}); open('windows', 'a').write('x')"
    outside += f"; import os; os.add_dll_directory({sys.base_prefix!r})" * WINDOWS
    hooks = Path(spawnloader.__file__).with_name("_compat") / "pyinstaller"
    left_out = [f"--exclude-module={name}" for name in ("torch", "numpy", "typing_extensions", "setuptools")]
    probe = "from spawnloader._cuda import routes; assert routes.problem_with(0, 'vmm') == ''"
    script = write("app.py", outside + SCRIPT + probe)
    options = [*hidden, *left_out, f"--additional-hooks-dir={hooks}", str(script)]
    write("build.py", f"import PyInstaller.__main__ as main; main.run({options})")
    run_python("build.py")
    assert not {"cv2", "h5py", "netCDF4", "torchvision"} & set(os.listdir("dist/app/_internal"))
    assert result_of(folder / "dist/app/app", env={**os.environ, "SPAWNLOADER_CUDA_DRIVER": CUDA_DOUBLE})[
        "program"
    ].startswith("app")
    assert Path("windows").read_text() == "x"


class Debugger:
    """Just enough of an editor to set a breakpoint."""

    def __init__(self, attach, script, line):
        self.socket = socket.create_connection(("127.0.0.1", attach["connect"]["port"]), timeout=300)
        self.file = self.socket.makefile("rwb")
        self.send("initialize", adapterID="test")
        self.send("attach", **attach)
        self.wait_for("initialized")
        self.send("setBreakpoints", source={"path": str(script)}, breakpoints=[{"line": line}])
        self.send("configurationDone")

    def send(self, command, **arguments):
        body = json.dumps({"seq": 1, "type": "request", "command": command, "arguments": arguments}).encode()
        self.file.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.file.flush()

    def wait_for(self, name):
        while True:
            length = int(self.file.readline().split()[1])
            message = json.loads(self.file.read(length + 2))
            if name in (message.get("event"), message.get("command")):
                return message.get("body")


def test_debugpy_stops_at_a_breakpoint_in_a_sample():
    start = "import debugpy; print(debugpy.listen(('127.0.0.1', 0))[1], flush=True); debugpy.wait_for_client()"
    script = write("train.py", start + SCRIPT)
    line = next(number for number, text in enumerate(script.read_text().splitlines(), 1) if "return [" in text)
    with start_python(script, stderr=subprocess.DEVNULL) as process:
        try:
            trainer = Debugger({"connect": {"port": int(process.stdout.readline())}}, script, line)
            worker = Debugger(trainer.wait_for("debugpyAttach"), script, line)
            thread = worker.wait_for("stopped")["threadId"]
            worker.send("stackTrace", threadId=thread)
            frame = worker.wait_for("stackTrace")["stackFrames"][0]
            assert (frame["name"], frame["line"]) == ("facts", line)
        finally:
            process.kill()


def test_a_debugger_that_an_editor_brings_is_not_taken_for_the_users_code(folder):
    debugger = shutil.copytree(Path(sysconfig.get_path("purelib"), "debugpy"), folder / "editor/debugpy")
    checks = """
assert "editor" in os.path.relpath(sys.modules["pydevd"].__file__)
report = spawnloader.DataLoader([0], num_workers=1, collate_fn=facts).explain()
assert not report["doubts"] and "pydev" not in str(report["settings"]), report
"""
    script = write("train.py", SCRIPT + checks)
    assert result_of(sys.executable, debugger, "--listen", "127.0.0.1:0", script)["prefix"] == sys.prefix
