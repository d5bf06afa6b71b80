"""`mapprep mosaic`: a flight's located frames, laid onto the ground."""
