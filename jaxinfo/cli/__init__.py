"""The `jaxinfo` command. Only a command that runs loads JAX, so that --help answers at once."""

from jaxinfo.cli.commands import app

__all__ = ["app"]
