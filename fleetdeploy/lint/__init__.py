"""Rejects per-agent literals, with semgrep."""
