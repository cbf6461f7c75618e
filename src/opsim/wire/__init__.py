"""One package or module for each protocol: it makes calls of it, and acts out faults in it."""
