"""Plain text: its terms, identifiers, sentences and passages. Nothing here knows of conversations."""
