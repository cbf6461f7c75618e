class SetupError(Exception):
    """Something that opsim needs cannot be had: a port, a database, a file.

    The message is for a person, and the command line prints it with no traceback.
    """
