"""Agents against each other: who is the odd one out."""
