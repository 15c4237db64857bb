"""The one error that users are meant to read."""


class MummysegError(Exception):
    """A fault that the user can mend. Its message names the file, the cause and the mend."""
