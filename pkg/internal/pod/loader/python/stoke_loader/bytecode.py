"""Keeps the bytecode of what a load imports, for the function's later pods.

The stock image has none even for the standard library, and its folders cannot be written.
"""

import marshal
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from importlib.util import source_hash
from types import CodeType

FILE_NAME = "bytecode"

# By path, the hash of a source and its marshalled code. A file whose source differs is compiled as usual.
Entries = dict[str, tuple[bytes, bytes]]


def fingerprint() -> str:
    return f"python {sys.version} {sys.flags.optimize}"


@contextmanager
def cached(cache_dir: str, save: bool) -> Iterator[None]:
    """Has imports use the cache. With save, it is written if the block ends without an error."""
    if not cache_dir:
        yield
        return
    location = os.path.join(cache_dir, FILE_NAME)
    entries: Entries = {}
    if os.path.exists(location):
        with open(location, "rb") as file:
            entries = marshal.loads(file.read())
    compile_as_usual = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        # A subclass may transform the source, as type checkers' import hooks do.
        if type(loader) is not SourceFileLoader or not (save or loader.path in entries):
            return compile_as_usual(loader, name)
        digest = source_hash(loader.get_data(loader.path))
        known_digest, marshalled = entries.get(loader.path, (b"", b""))
        if digest == known_digest:
            known: CodeType = marshal.loads(marshalled)
            return known
        code = compile_as_usual(loader, name)
        if save:
            entries[loader.path] = (digest, marshal.dumps(code))
        return code

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]
    try:
        yield
        if save:
            with open(location, "wb") as saved:
                saved.write(marshal.dumps(entries))
    finally:
        # The app may have wrapped the method in its turn. Then it stays, with nothing to do.
        save = False
        entries.clear()
        if SourceFileLoader.get_code is get_code:
            del SourceFileLoader.get_code
