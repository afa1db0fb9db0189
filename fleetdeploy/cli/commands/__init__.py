"""What each command does. `main` declares them, and imports one only when it is run."""
