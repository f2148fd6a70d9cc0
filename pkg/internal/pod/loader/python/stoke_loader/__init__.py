"""Turns a stock Python interpreter into the runtime of one function."""

import sys

# What plain python has imported by the time that it runs an app.
STARTUP_MODULES = frozenset(sys.modules)
