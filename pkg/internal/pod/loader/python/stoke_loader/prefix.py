"""Tells an app about the prefix that the gateway has stripped from the path."""

import re
import sys
from collections.abc import MutableMapping
from typing import Any
from urllib.parse import unquote_to_bytes

Scope = MutableMapping[str, Any]

HEADER = "x-forwarded-prefix"
ESCAPED = re.compile(rb"/([^\x00-\x20\x7f?#%]|%[0-9A-Fa-f]{2})+")
# Apps begin their redirects with the prefix, and a browser takes //a or /\a for another host.
DECODED = re.compile(r"(/(?!\.\.?(/|$))[^\x00-\x1f\x7f/\\]+)+")


def decode_prefix(escaped: bytes) -> str:
    """Returns "" for a value that is malformed."""
    if not ESCAPED.fullmatch(escaped):
        return ""
    try:
        prefix = unquote_to_bytes(escaped).decode()
    except UnicodeDecodeError:
        return ""
    return prefix if DECODED.fullmatch(prefix) else ""


def with_root_path(scope: Scope, escaped: bytes) -> Scope:
    """Returns the ASGI scope that uvicorn would make with the prefix as its --root-path."""
    prefix = decode_prefix(escaped)
    if not prefix or _django_script_name() not in (None, "", prefix):
        return scope
    return _PrefixedScope(scope, prefix, escaped)


def _django_script_name() -> str | None:
    """With this setting Django ignores root_path, and would find no view for a path that begins with another prefix."""
    settings = getattr(sys.modules.get("django.conf"), "settings", None)
    return settings.FORCE_SCRIPT_NAME if settings is not None and settings.configured else None


class _PrefixedScope(dict[str, Any]):
    """A scope whose paths begin with the prefix, unless the app sets another root_path.

    Frameworks route on what follows root_path in the path. FastAPI(root_path=...) replaces root_path alone, and would
    find no route if the path kept the prefix. Middleware can hide that setting, so only the assignment reveals it.
    """

    def __init__(self, scope: Scope, prefix: str, escaped: bytes) -> None:
        self._stripped = {"path": scope["path"], "raw_path": scope["raw_path"]}
        self._prefixes: dict[str, Any] = {"path": prefix, "raw_path": escaped}
        super().__init__(scope, root_path=prefix, path=prefix + scope["path"], raw_path=escaped + scope["raw_path"])

    def __setitem__(self, key: str, value: Any) -> None:
        if key == "root_path" and not self._continues_prefix(value):
            self.update(self._stripped)
            self._stripped, self._prefixes = {}, {}
        elif key in self._prefixes and value == self._prefixes[key] * 2 + self._stripped[key]:
            # Middleware that puts the prefix back itself would double it.
            return
        super().__setitem__(key, value)

    def __reduce__(self) -> tuple[object, ...]:
        """The copy and pickle modules would assign root_path before the path is there."""
        return dict, (dict(self),)

    def _continues_prefix(self, root_path: str) -> bool:
        """A mount within the app extends root_path along the path."""
        prefix = self._prefixes.get("path", "")
        is_on_path = f"{self['path']}/".startswith(f"{root_path}/")
        return is_on_path and f"{root_path}/".startswith(f"{prefix}/")
