"""The error that users can act on."""


class PeerageError(ValueError):
    """Bad input or settings. The command line prints the message alone, with no traceback."""


class MissingSideData(PeerageError):
    """The method needs metadata or reviews that the data lacks."""


class Refusal(BaseException):
    """Carries bad input past Hydra, which would swallow an Exception or add a message to it."""


class NeedsRefit(PeerageError):
    """The method cannot take a change to its training data without being fitted again."""
