"""Adds bounds checks to PTX. docs/architecture.md explains the method."""
