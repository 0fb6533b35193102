"""Installs a package as pip would, in a site-packages of the working directory."""

import site
import textwrap
from pathlib import Path


def install(name, **modules):
    folder = Path("site-packages").resolve()
    files = {f"{name}/{module}.py": textwrap.dedent(text) for module, text in {"__init__": "", **modules}.items()}
    record = "".join(f"{path},,\n" for path in files)
    files[f"{name}-1.0.dist-info/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n"
    files[f"{name}-1.0.dist-info/RECORD"] = record
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    site.addsitedir(folder)
