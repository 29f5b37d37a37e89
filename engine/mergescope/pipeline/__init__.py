"""The one pipeline: special -> normalize -> split -> merge -> wrap, and decode."""
