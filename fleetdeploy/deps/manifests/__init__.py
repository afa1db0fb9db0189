"""Holds the manifests of a tree against their locks."""
