"""Replaying conversations through a policy, and measuring what the model would have seen."""
