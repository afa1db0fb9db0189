"""How many of lint's errors are true, in public repositories."""
