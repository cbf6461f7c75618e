"""Calls and verdicts as text, JSON, JUnit XML and web pages. A view decides nothing."""

from opsim.views.pages import console_page
from opsim.views.window import Window, WindowQuery

__all__ = ["Window", "WindowQuery", "console_page"]
