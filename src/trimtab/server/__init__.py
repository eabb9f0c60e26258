"""The HTTP server: a proxy and a chat service. It needs the `server` extra."""
