"""Baselines: what someone last accepted of each agent, and what has become of it since."""
