"""An autopilot's own log of a flight, and how pictures are joined to it."""

from mapprep.autopilot.joining import Joined, join
from mapprep.autopilot.reading import read_log
from mapprep.autopilot.recording import AutopilotLog

__all__ = ["AutopilotLog", "Joined", "join", "read_log"]
