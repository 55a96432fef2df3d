"""The error that users can act on."""


class PeerageError(ValueError):
    """Bad input or settings. The command line prints the message alone, with no traceback."""
