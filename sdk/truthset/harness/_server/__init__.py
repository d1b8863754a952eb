"""The REST server. It needs the extra `server`."""
