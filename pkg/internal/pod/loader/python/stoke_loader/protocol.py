"""What the reading and the writing side of HTTP/1.1 share."""

import re

TOKEN = re.compile(r"[!#$%&'*+\-.^_`|~0-9A-Za-z]+")
LENGTH = re.compile(r"[0-9]{1,18}")
PARAM_PREFIX = "x-stoke-param-"


class RequestError(ValueError):
    """The caller's mistake, answered with this status and message."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class CallerGoneError(ConnectionError):
    """The caller left, so there is nobody to answer."""
