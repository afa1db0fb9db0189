"""Readers of file formats. No I/O."""
