"""Locating the frames of one flight, each with the help of those before it."""

from .tracker import Tracker

__all__ = ["Tracker"]
