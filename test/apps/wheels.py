"""Packs this interpreter's Flask, and what it imports, as wheels, so that pip can install it with no index."""

import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from zipfile import ZipFile

IMPORTED = ("werkzeug", "jinja2", "markupsafe", "itsdangerous", "click", "blinker")
DEPENDENCIES = [name for name in IMPORTED if find_spec(name)]


def pack(folder: Path, name: str, requires: list[str]) -> None:
    package = Path(find_spec(name).origin).parent
    release = f"{name}-{version(name)}"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version(name)}\n"
    with ZipFile(folder / f"{release}-py3-none-any.whl", "w") as wheel:
        for file in sorted(package.rglob("*.py")):
            wheel.write(file, file.relative_to(package.parent))
        wheel.writestr(f"{release}.dist-info/METADATA", metadata + "".join(f"Requires-Dist: {r}\n" for r in requires))
        wheel.writestr(f"{release}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{release}.dist-info/RECORD", "")


pack(Path(sys.argv[1]), "flask", DEPENDENCIES)
for dependency in DEPENDENCIES:
    pack(Path(sys.argv[1]), dependency, [])
