"""Showing things only where they help: skills and scopes."""
