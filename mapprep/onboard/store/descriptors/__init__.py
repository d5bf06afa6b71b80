"""The descriptors that a map stores, defined once for both map and frame."""
