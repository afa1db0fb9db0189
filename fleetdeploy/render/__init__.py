"""Jinja2, with every silent default turned into an error."""
