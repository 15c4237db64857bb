"""The one error that users are meant to read."""


class MummysegError(Exception):
    """A fault that the user can mend. Its message names the file, the cause and the mend."""


class UnfinishedError(MummysegError):
    """The command was sound, but its work could not be finished. `retry` goes on with it."""
