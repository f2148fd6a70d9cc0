"""Imports, while the pod waits, standard modules that most frameworks need."""

import importlib
import os
import sys

# None of these reads a variable as it is imported, since a function's own are not set yet.
MODULES = (
    "dataclasses",
    "datetime",
    "decimal",
    "email.message",
    "email.parser",
    "email.utils",
    "hashlib",
    "hmac",
    "http.client",
    "http.cookies",
    "importlib.metadata",
    "pathlib",
    "random",
    "uuid",
)

_preloaded: set[str] = set()


def preload() -> None:
    before = set(sys.modules)
    for name in MODULES:
        importlib.import_module(name)
    _preloaded.update(name for name in sys.modules if name.partition(".")[0] not in before)


def forget_shadowed(folder: str) -> None:
    """Lets a module of the app, such as its own email.py, come before a preloaded one, as under plain python."""
    tops = {name.partition(".")[0] for name in _preloaded} - set(sys.builtin_module_names)
    for entry in os.listdir(folder):
        top = entry.removesuffix(".py")
        if top in tops and (entry != top or os.path.exists(os.path.join(folder, entry, "__init__.py"))):
            for name in _preloaded:
                if name.partition(".")[0] == top:
                    sys.modules.pop(name, None)
