"""`make bench`: whole commands, timed against their peers on real loopback hosts."""
