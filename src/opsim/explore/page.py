"""A report as one self-contained page."""

from opsim.views import render_page

__all__ = ["render_page"]
