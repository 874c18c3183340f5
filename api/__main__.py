"""`python -m posterity`."""

from posterity.cli import entry

entry()
