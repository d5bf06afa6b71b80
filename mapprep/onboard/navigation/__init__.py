"""Positions on the Earth: the public Navigator, tracking, calibration, results and their table."""
