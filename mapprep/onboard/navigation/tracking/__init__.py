"""Locating the frames of one flight, each with the help of those before it."""

from .filter import Dispatch, at_once
from .reporting import result_of
from .scouting import scout
from .smoothing import History
from .tracker import Tracker

__all__ = ["Dispatch", "History", "Tracker", "at_once", "result_of", "scout"]
