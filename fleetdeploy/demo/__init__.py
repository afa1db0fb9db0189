"""The example inventory, rolled out on five local agents in a scratch folder."""
