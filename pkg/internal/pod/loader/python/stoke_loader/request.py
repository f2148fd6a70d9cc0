"""The argument of handler(request). Its public attributes are promised to users."""

import json
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import parse_qs, unquote

from .incoming import Body, Head
from .protocol import PARAM_PREFIX, RequestError


class CaselessMapping(Mapping[str, str]):
    def __init__(self, by_lower_case_name: dict[str, str]) -> None:
        self._values = by_lower_case_name

    def __getitem__(self, name: str) -> str:
        return self._values[name.lower()]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)


class Query(dict[str, str]):
    """The first value of each name."""

    def __init__(self, raw_query: str) -> None:
        self._all = parse_qs(raw_query.encode("latin-1").decode(errors="replace"), keep_blank_values=True)
        super().__init__((name, values[0]) for name, values in self._all.items())

    def getlist(self, name: str) -> list[str]:
        return list(self._all.get(name, ()))


class Request:
    def __init__(self, head: Head, body: Body) -> None:
        self.method = head.method
        self.path = _decode(head.raw_path)
        self.query = Query(head.raw_query)
        self.headers = CaselessMapping(head.headers)
        self.params = CaselessMapping(
            {
                name.removeprefix(PARAM_PREFIX): _decode(value)
                for name, value in head.headers.items()
                if name.startswith(PARAM_PREFIX)
            }
        )
        self._source = body
        self._body: bytes | None = None

    # Not cached_property: before Python 3.12 its lock lets one slow upload stall every request.
    @property
    def body(self) -> bytes:
        if self._body is None:
            self._body = self._source.readall()
        return self._body

    @property
    def text(self) -> str:
        try:
            return self.body.decode()
        except UnicodeDecodeError as error:
            raise RequestError("the body is not UTF-8") from error

    @property
    def json(self) -> Any:
        body = self.body
        try:
            return json.loads(body)
        except ValueError as error:
            raise RequestError(f"the body is not JSON: {error}") from error

    def __repr__(self) -> str:
        return f"<Request {self.method} {self.path}>"


def _decode(escaped: str) -> str:
    return unquote(escaped.encode("latin-1"))
