"""Bundles: built code in one file, which every later release must open. See docs/bundle-format.md.

Loading one imports only container.py and records.py.
"""
