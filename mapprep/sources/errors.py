"""Why a source cannot be used."""

from mapprep.onboard.errors import MapprepError, UsageError


class SourceError(MapprepError):
    """A source cannot be read, placed on the Earth, or used for this area."""


class DownloadError(SourceError):
    """A server refused, failed or answered with something else than was asked for."""


class NothingThereError(SourceError):
    """A source has no imagery for the area. Among several sources it is left out."""

    @property
    def brief(self) -> str:
        """The message less its remedy."""
        return f"Left out: {str(self).partition('. ')[0]}."


class NotGeoreferencedError(SourceError):
    """A picture with nothing to say where it lies."""


class NotImageryError(SourceError):
    """A file of a kind that may hold imagery, but holds none."""


def area_needed(service: str) -> UsageError:
    return UsageError(f"{service} is a service, so it needs --area: a flight plan, a file or W,S,E,N.")
