"""The `analyze` command, which needs no service."""
