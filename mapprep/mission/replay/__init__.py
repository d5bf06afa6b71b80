"""A recorded flight, located: what `locate`, `evaluate` and `mosaic` share."""
