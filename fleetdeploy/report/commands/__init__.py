"""The results that are no `Report`, or have a layout of their own. Each prints itself."""
