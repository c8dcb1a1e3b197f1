"""Adds bounds checks to PTX. docs/compiler.md explains the method."""
