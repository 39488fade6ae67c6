"""Why a call failed, by what the caller can do about it."""


class LoomError(Exception):
    """Any error of this package's."""


class InvalidSetting(LoomError, ValueError):
    """An argument, an environment variable or a file in Loom's home is wrong."""


class Unreachable(LoomError):
    """No loom answered. Start one, or try again later."""


class Refused(LoomError):
    """The server answered with a problem, whose HTTP status is `status`."""

    def __init__(self, detail: str, status: int = 0) -> None:
        super().__init__(detail)
        self.status = status


class Rejected(LoomError, ValueError):
    """An entry is not valid, or its id is taken. Sending it again will not help."""


class Withheld(LoomError):
    """The project is ignored or not shared, or capture is paused. Nothing was sent or queued."""
