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
from .asgi import AsgiApp
from .failure import LoadError
from .handler import serve_handler
from .preload import forget_shadowed
from .script import check_script, serve_script
from .server import App
from .wsgi import serve_wsgi

DEFAULT_FILE = "main.py"
DEFAULT_NAMES = ("handler", "app")
FACTORY_NAME = "create_app"
SCRIPT_NAME = "__main__"
APP_NAMES = ("app", "application", FACTORY_NAME)
MAX_LISTED = 12
EXPECTED = "it must be a function handler(request), or a WSGI or ASGI app"


def load(order: Order) -> App | AsgiApp:
    os.environ.update(order.env)
    if sys.platform != "win32":
        time.tzset()
    working_dir = os.path.normpath(os.path.join(order.dir, order.working_dir))
    if not os.path.isdir(working_dir):
        raise LoadError(f"the code has no folder {order.working_dir}, which workingDir names")
    os.chdir(working_dir)

    file, _, given_name = order.handler.partition(":")
    file = file or DEFAULT_FILE
    path = os.path.abspath(file)
    if not os.path.isfile(path):
        entries = (entry for entry in os.scandir() if not entry.name.startswith("."))
        present = (entry.name + "/" if entry.is_dir() else entry.name for entry in entries)
        raise LoadError(f"{file} not found; the code has: {_brief(present)}")

    # Dependencies lie at the top of the code.
    roots = list(dict.fromkeys([_import_root(path), os.getcwd(), order.dir]))
    if given_name == SCRIPT_NAME:
        return _to_script(file, path, roots)
    module = _import_file(path, roots)
    names = (given_name,) if given_name else DEFAULT_NAMES
    for name in names:
        if hasattr(module, name):
            target = getattr(module, name)
            is_factory = name == FACTORY_NAME and callable(target) and _accepts(inspect.signature(target), 0)
            return to_app(target() if is_factory else target, file, name)

    wanted = " or ".join(f'"{name}"' for name in names)
    defined = (name for name, value in vars(module).items() if callable(value) and not name.startswith("_"))
    raise LoadError(f"{file} has no {wanted}; it defines: {_brief(defined)}")


def _import_root(path: str) -> str:
    """A project with the src layout imports its packages from there."""
    src = os.path.abspath("src")
    parts = os.path.relpath(path).split(os.sep)
    is_src_layout = parts[0] == "src" and len(parts) > 2 and not os.path.exists(os.path.join(src, "__init__.py"))
    return src if is_src_layout else os.getcwd()


def _module_name(path: str, root: str) -> str:
    return os.path.splitext(os.path.relpath(path, root))[0].replace(os.sep, ".").removesuffix(".__init__")


def _to_script(file: str, path: str, roots: list[str]) -> App:
    check_script(file, path, roots)
    is_in_package = (
        os.path.exists(os.path.join(os.path.dirname(path), "__init__.py")) and os.path.dirname(path) != roots[0]
    )
    return partial(serve_script, file, ["-m", _module_name(path, roots[0])] if is_in_package else [path], roots)


def _import_file(path: str, roots: list[str]) -> ModuleType:
    sys.path[:0] = roots
    for root in roots:
        forget_shadowed(root, path)
    if os.path.dirname(path) not in roots:
        # Last, so that the modules of a package do not hide top-level ones.
        sys.path.append(os.path.dirname(path))

    name = _module_name(path, roots[0])
    # A package runs before its modules, and may import this one itself.
    if (
        os.path.exists(os.path.join(roots[0], name.partition(".")[0], "__init__.py"))
        and name.partition(".")[0] not in sys.modules
    ):
        module = importlib.import_module(name)
        if module.__file__ == path:
            return module

    loader = SourceFileLoader(name, path)
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    # A file called queue.py must not replace the module that the standard library is using.
    sys.modules.setdefault(name, module)
    loader.exec_module(module)
    return module


def to_app(target: object, file: str, name: str) -> App | AsgiApp:
    subject = f'"{name}" in {file}'
    if not callable(target):
        raise LoadError(f"{subject} is of type {type(target).__name__}; {EXPECTED}")

    signature = inspect.signature(target)
    takes_request, takes_wsgi = _accepts(signature, 1), _accepts(signature, 2)
    if takes_request and not (takes_wsgi and name in APP_NAMES):
        return partial(serve_handler, target)

    # Two parameters alone do not make a WSGI app: handler(event, context) is a common habit.
    parameters = list(signature.parameters)
    if takes_wsgi and not inspect.iscoroutinefunction(target) and parameters[1:2] not in (["context"], ["ctx"]):
        return partial(serve_wsgi, target)
    if not takes_wsgi and _accepts(signature, 3):
        return AsgiApp(target)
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
