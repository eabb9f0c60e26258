"""The user's rules, each with its corrections."""
