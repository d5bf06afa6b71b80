"""Where the camera was, given where its picture lies on the map."""
