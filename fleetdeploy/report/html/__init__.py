"""The HTML report: its data, and the page, style and script that show it."""
