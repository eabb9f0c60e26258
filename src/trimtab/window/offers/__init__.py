"""What each feature proposes for the note or for the newest step."""
