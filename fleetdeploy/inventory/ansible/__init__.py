"""Agents and groups from the user's own Ansible."""
