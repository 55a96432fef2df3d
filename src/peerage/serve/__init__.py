"""The HTTP server. Only `store` works without the extra `serve`."""
