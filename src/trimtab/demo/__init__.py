"""A long agent conversation, replayed through the engine beside plain truncation."""
