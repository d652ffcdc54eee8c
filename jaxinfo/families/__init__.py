"""Families of choice models: the protocol that the engine sees, and those built in."""
