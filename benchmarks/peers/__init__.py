"""What the other tools run. They are started from their own virtualenv."""
