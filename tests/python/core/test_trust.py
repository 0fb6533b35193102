"""Only the user who made a segment or doorbell can open it."""

import ctypes
import os
import re
import subprocess

import pytest

from spawnloader import _native
from support import WINDOWS


@pytest.mark.skipif(WINDOWS or os.geteuid() != 0, reason="it needs to become another user")
def test_another_user_cannot_open_a_segment():
    segment = _native.Segment(4096)
    path = re.search(r"/proc/\d+/fd/\d+", segment.name)[0]
    attempt = lambda **user: subprocess.run(["head", "-c1", path], capture_output=True, cwd="/", **user)
    assert attempt().stdout == b"\0"
    assert b"denied" in attempt(user=65534, group=65534).stderr


@pytest.mark.skipif(not WINDOWS, reason="only Windows has access lists")
def test_a_segments_access_list_names_one_user():
    kernel, security = ctypes.WinDLL("kernel32"), ctypes.WinDLL("advapi32")
    segment, read_control, access_list = _native.Segment(4096), 0x20000, 4
    assert segment.name.startswith("Local\\")
    handle = kernel.OpenFileMappingW(read_control, False, segment.name)
    descriptor, text = ctypes.create_string_buffer(1024), ctypes.c_wchar_p()
    assert security.GetKernelObjectSecurity(handle, access_list, descriptor, 1024, ctypes.byref(ctypes.c_ulong()))
    kernel.CloseHandle(handle)
    security.ConvertSecurityDescriptorToStringSecurityDescriptorW(descriptor, 1, access_list, ctypes.byref(text), None)
    assert re.fullmatch(r"D:P?\(A;;\w+;;;(S-1-5-21-[\d-]+|LA)\)", text.value)
