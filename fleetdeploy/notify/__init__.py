"""Tells people of findings, through their own command or Apprise."""
