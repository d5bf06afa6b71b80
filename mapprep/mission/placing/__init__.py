"""`mapprep locate`: a flight's positions, in the forms that other tools open."""
