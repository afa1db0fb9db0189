"""The state folder: snapshots, the journal and the digest key."""
