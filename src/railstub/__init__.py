"""A hostile payment rail that will pay twice. Read README.md before you change it."""

from railstub.app import create_app
from railstub.chaos import ChaosDecider, RandomDecider
from railstub.settings import Settings

__all__ = ["ChaosDecider", "RandomDecider", "Settings", "create_app"]
