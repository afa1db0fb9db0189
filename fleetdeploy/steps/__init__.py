"""The steps of a phase: each one's options, its work and the effects that it declares."""
