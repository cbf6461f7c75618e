"""Prove that a client does the right thing, exactly once, when its dependencies misbehave."""

# Here, so that the command line can show it before it has paid for importing the journal.
DEFAULT_JOURNAL_SIZE = 20_000
