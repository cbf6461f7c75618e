"""The resources that a stand-in remembers, with their structure inferred from its OpenAPI document.

Once for each document: `layout` groups paths into collections, `discovery` finds what each
operation does to one, and `views` finds the resource inside each reply. For each request: `store`
reads it as a `Call`, changes the `Memory`, and writes the reply with `replies` or `listing`.
"""

from opsim.standin.state.discovery import Collections
from opsim.standin.state.store import Store

__all__ = ["Collections", "Store"]
