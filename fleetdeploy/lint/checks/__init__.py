"""The rules that know the inventory. Each is explained in lint_rules/inventory/."""
