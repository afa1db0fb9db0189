"""Changes between two snapshots, and the verdict on them."""
