"""`python -m jaxinfo`."""

from jaxinfo.cli import app

if __name__ == "__main__":
    app()
