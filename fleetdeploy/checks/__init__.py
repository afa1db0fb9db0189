"""Pass/fail tests on an agent."""
