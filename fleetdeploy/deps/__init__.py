"""Dependency reports: locks in a repository, on agents, and what is installed."""
