"""What the build does on a machine that lacks a dependency, or that it does not support. Nothing is compiled."""

import functools
import hashlib
import http.server
import json
import os
import re
import shlex
import shutil
import subprocess
import tarfile
import threading
from pathlib import Path

import pytest

from support import PRESET, ROOT, WINDOWS, write

pytestmark = pytest.mark.skipif(PRESET == "mingw", reason="CMake runs outside Wine")
TOOLS = ROOT / ".dev/toolbox" / ("Scripts" if WINDOWS else "bin")
needs_gcc = pytest.mark.skipif(WINDOWS, reason="It uses GCC's options and the system's NASM")


def cmake(*arguments, **variables):
    """Returns the exit code, and the output in one line."""
    environment = {**os.environ, "PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}", "no_proxy": "*", **variables}
    done = subprocess.run([TOOLS / "cmake", *arguments], env=environment, capture_output=True, text=True, timeout=120)
    return done.returncode, " ".join((done.stdout + done.stderr).split())


def pack(path, *names):
    """Makes an archive of empty files under one top folder, and returns its hash."""
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w:gz") as archive:
        for name in names:
            archive.addfile(tarfile.TarInfo(f"top/{name}"))
    return hashlib.sha256(path.read_bytes()).hexdigest()


class TestFetching:
    @pytest.fixture
    def served(self, folder):
        """The address at which the folder `site` is served."""
        handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder / "site")
        with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            yield f"http://127.0.0.1:{server.server_port}"
            server.shutdown()

    def fetch(self, url, sha256, **variables):
        script = f"""
            cmake_minimum_required(VERSION 3.25)
            set(PROJECT_BINARY_DIR "${{CMAKE_BINARY_DIR}}/bau [ü] 1")
            include("{ROOT.as_posix()}/cmake/FetchArchive.cmake")
            declare_archive(thing thing-1.tar.gz {url}/v1.tar.gz {sha256})
            fetch_archive(thing top include)
            if(EXISTS "${{top}}/include/deep/a.h" AND NOT EXISTS "${{top}}/tests")
              message("unpacked")
            endif()
        """
        return cmake("-P", write("fetch.cmake", script), **variables)

    def test_the_wanted_part_is_downloaded_once(self, served):
        sha256 = pack(Path("site/v1.tar.gz"), "include/deep/a.h", "tests/a.cpp")
        assert self.fetch(served, sha256) == (0, f"-- Downloading {served}/v1.tar.gz unpacked")
        assert self.fetch(served, sha256) == (0, "unpacked")

    def test_a_failed_download_names_the_cure_and_the_cure_works(self, served, folder):
        sha256 = pack(Path("saved/thing-1.tar.gz"), "include/deep/a.h")
        code, text = self.fetch(served, sha256)
        assert code != 0
        assert f"save {served}/v1.tar.gz as thing-1.tar.gz in a folder" in text
        assert self.fetch(served, sha256, SPAWNLOADER_ARCHIVES=str(folder / "saved")) == (0, "unpacked")

    def test_other_bytes_are_not_unpacked(self, served):
        pack(Path("site/v1.tar.gz"), "include/deep/a.h")
        code, text = self.fetch(served, "0" * 64)
        assert code != 0
        assert "because its SHA-256 is" in text
        assert not list(Path().rglob("a.h"))


def configure(source, folder, *options):
    """As on a machine where no library is installed."""
    hidden = ("-DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=OFF", "-DCMAKE_IGNORE_PREFIX_PATH=/;/usr;/usr/local;/usr/local/cuda")
    archives = str(folder / "archives")
    return cmake("-S", source, "-B", folder / "build", "-GNinja", *hidden, *options, SPAWNLOADER_ARCHIVES=archives)


@needs_gcc
@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("-DCMAKE_CXX_FLAGS=-m32", "spawnloader runs only on x86-64"),
        ("-DCMAKE_CXX_FLAGS=-nostdinc++", "spawnloader needs C++20"),
        ("-DSPAWNLOADER_NASM=", "Install the package nasm"),
    ],
)
def test_the_build_stops_before_it_asks_for_an_archive(folder, option, message):
    code, text = configure(ROOT, folder, "-DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY", option)
    assert code != 0
    assert message in text


@needs_gcc
def test_a_bare_machine_gets_everything_from_archives_and_their_jpeg_headers_win(folder):
    source = folder / "source"
    shutil.copytree(ROOT / "cmake", source / "cmake")
    for part in ROOT.iterdir():
        if part.name != "cmake":
            (source / part.name).symlink_to(part)
    # Every archive is replaced by one of empty files.
    names = ["include/boost/a", "include/cuda.h", "include/dlpack/a", "concurrentqueue.h", "hwy/a", "xxhash.h"]
    names += [
        f"lib/{name}" for name in re.findall(r"[\w/]+\.c\b", " ".join(map(Path.read_text, source.glob("cmake/*"))))
    ]
    sha256 = pack(folder / "archives/stand-in", *names)
    with (source / "cmake/FetchArchive.cmake").open("a") as file:
        file.write(f"macro(declare_archive name)\n_declare_archive(${{name}} stand-in none {sha256})\nendmacro()\n")
    # As with vcpkg or conda, one folder has Highway and also another libjpeg.
    for name in ("hwy/highway.h", "jpeglib.h"):
        write(f"other/{name}", "")
    code, text = configure(
        source, folder, f"-DCMAKE_INCLUDE_PATH={folder / 'other'}", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"
    )
    assert code == 0, text

    commands = json.loads(Path("build/compile_commands.json").read_text())
    [command] = [shlex.split(each["command"]) for each in commands if each["file"].endswith("/jpeg.cpp")]
    probe = [*command[: command.index("-o")], "-xc++", "-E", "-v", os.devnull]
    search = subprocess.run(probe, capture_output=True, text=True)
    order = [line.strip() for line in search.stderr.splitlines()]
    assert order.index(str(folder / "build/_deps/libjpeg-turbo/x/top")) < order.index(str(folder / "other"))


@needs_gcc
class TestKernelsUnderMsvc:
    """The build files take their branches for MSVC, and GCC's preprocessor gets MSVC's macros in place of its own."""

    @pytest.fixture
    def commands(self, folder):
        """The words of the command for each source file."""
        project = f"""
            cmake_minimum_required(VERSION 3.25)
            project(kernels CXX)
            set(MSVC TRUE)
            include("{ROOT}/cmake/Settings.cmake")
            foreach(name Deflate::deflate Highway::headers JpegTurbo::jpeg)
              add_library(${{name}} INTERFACE IMPORTED)
            endforeach()
            add_subdirectory("{ROOT}/vision" vision)
        """
        write("CMakeLists.txt", project)
        code, text = cmake("-S.", "-Bbuild", "-GNinja", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON")
        assert code == 0, text
        entries = json.loads(Path("build/compile_commands.json").read_text())
        return {Path(entry["file"]): shlex.split(entry["command"]) for entry in entries}

    def test_only_the_avx2_path_may_use_avx2(self, commands):
        assert [source.name for source, words in commands.items() if "/arch:AVX2" in words] == ["path_avx2.cpp"]

    @pytest.mark.parametrize(("name", "path"), [("plain", "N_SCALAR"), ("sse4", "N_SSE4"), ("avx2", "N_AVX2")])
    def test_a_file_holds_its_own_path_and_no_other(self, commands, folder, name, path):
        """Highway's own choice of paths will not do: under MSVC, versions 1.1 and 1.2 leave SSE4 out."""
        source = ROOT / f"vision/kernels/path_{name}.cpp"
        compiler, *words = commands[source]
        macros = ["-undef", "-D_MSC_VER=1940", "-D_M_X64=100", "-D_WIN32", *["-D__AVX2__"] * ("/arch:AVX2" in words)]
        Path("hwy").symlink_to("/usr/include/hwy")
        command = [compiler, "-std=c++20", "-nostdinc", f"-I{ROOT}", f"-I{folder}", *macros, source]
        # MSVC's own headers are replaced by empty files.
        for header in subprocess.check_output([*command, "-M", "-MG"], text=True).split()[1:]:
            if header != "\\" and not os.path.exists(header):
                write(header, "")
        code = subprocess.check_output([*command, "-E", "-P"], text=True)
        assert set(re.findall(r"namespace (?:spawnloader::vision::)?(N_\w+)", code)) == {path}
