"""The inspector: a static page, and the read-only JSON that it draws."""

from trimtab.server.inspector.app import inspector

__all__ = ["inspector"]
