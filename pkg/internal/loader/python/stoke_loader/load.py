"""Imports the handler that an order names, and tells which form it has."""

import importlib.util
import inspect
import os
import sys
import time
from collections.abc import Iterable
from functools import partial
from importlib.machinery import SourceFileLoader
from types import ModuleType

from .agent import Order
from .failure import LoadError
from .handler import serve_handler
from .server import App
from .wsgi import serve_wsgi

DEFAULT_FILE = "main.py"
DEFAULT_NAMES = ("handler", "app")
WSGI_NAMES = ("app", "application")
MAX_LISTED = 12
EXPECTED = "it must be a function handler(request) or a WSGI app"


def load(order: Order) -> App:
    os.environ.update(order.env)
    if sys.platform != "win32":
        time.tzset()
    os.chdir(order.dir)

    file, _, given_name = order.handler.partition(":")
    file = file or DEFAULT_FILE
    module = _import_file(order.dir, file)
    names = (given_name,) if given_name else DEFAULT_NAMES
    for name in names:
        if hasattr(module, name):
            return to_app(getattr(module, name), file, name)

    wanted = " or ".join(f'"{name}"' for name in names)
    defined = (name for name, value in vars(module).items() if callable(value) and not name.startswith("_"))
    raise LoadError(f"{file} has no {wanted}; it defines: {_brief(defined)}")


def _import_file(code_dir: str, file: str) -> ModuleType:
    path = os.path.normpath(os.path.join(code_dir, file))
    if not os.path.isfile(path):
        entries = (entry for entry in os.scandir(code_dir) if not entry.name.startswith("."))
        present = (entry.name + "/" if entry.is_dir() else entry.name for entry in entries)
        raise LoadError(f"{file} not found; the code has: {_brief(present)}")

    sys.path.insert(0, code_dir)
    if os.path.dirname(path) != code_dir:
        # Last, so that the modules of a package do not hide top-level ones.
        sys.path.append(os.path.dirname(path))

    name = os.path.splitext(os.path.normpath(file))[0].replace(os.sep, ".")
    loader = SourceFileLoader(name, path)
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    # A file called queue.py must not replace the module that the standard library is using.
    sys.modules.setdefault(name, module)
    loader.exec_module(module)
    return module


def to_app(target: object, file: str, name: str) -> App:
    subject = f'"{name}" in {file}'
    if not callable(target):
        raise LoadError(f"{subject} is of type {type(target).__name__}; {EXPECTED}")

    signature = inspect.signature(target)
    takes_request, takes_wsgi = _accepts(signature, 1), _accepts(signature, 2)
    if takes_request and not (takes_wsgi and name in WSGI_NAMES):
        return partial(serve_handler, target)

    # Two parameters alone do not make a WSGI app: handler(event, context) is a common habit.
    parameters = list(signature.parameters)
    if takes_wsgi and not inspect.iscoroutinefunction(target) and parameters[1:2] not in (["context"], ["ctx"]):
        return partial(serve_wsgi, target)
    if not takes_wsgi and _accepts(signature, 3):
        raise LoadError(f"{subject} looks like an ASGI app, which this runtime does not serve; {EXPECTED}")
    raise LoadError(f"{subject} takes ({', '.join(parameters)}); {EXPECTED}")


def _accepts(signature: inspect.Signature, argument_count: int) -> bool:
    try:
        signature.bind(*range(argument_count))
    except TypeError:
        return False
    return True


def _brief(names: Iterable[str]) -> str:
    ordered = sorted(names)
    listed = ", ".join(ordered[:MAX_LISTED]) or "nothing"
    return f"{listed} and {len(ordered) - MAX_LISTED} more" if len(ordered) > MAX_LISTED else listed
