"""Planning a request: pure functions from a transcript and the previous view to the next view."""
