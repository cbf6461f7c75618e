"""Calls as people see them: the live console, and what the explorer's report shares with it."""

from opsim.server.console.pages import console_page, report_page
from opsim.server.console.rows import row_of
from opsim.server.console.window import Window, WindowQuery

__all__ = ["Window", "WindowQuery", "console_page", "report_page", "row_of"]
