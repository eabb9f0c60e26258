"""Each format's reply, read from a whole body or from the events of a stream."""
