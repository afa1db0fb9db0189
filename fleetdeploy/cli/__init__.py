"""The commands, and the one handler that turns errors into exit codes."""
