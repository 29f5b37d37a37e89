"""The sidebar, and the notices that every page shows."""
