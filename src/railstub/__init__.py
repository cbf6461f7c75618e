"""A hostile payment rail."""
