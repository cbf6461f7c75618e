"""Prove that a client does the right thing, exactly once, when its dependencies misbehave."""
