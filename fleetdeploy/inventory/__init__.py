"""Reads, validates and renders the inventory."""
