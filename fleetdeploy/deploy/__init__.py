"""Planning and rolling out phases, and wrapping other tools' deploys."""
