"""Calls to a model that the user configured."""
