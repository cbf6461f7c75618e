"""Stand in for any HTTP API, from a corpus, a real upstream or an OpenAPI document."""

from opsim.standin.app import Standin

__all__ = ["Standin"]
