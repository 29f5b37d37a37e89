"""What a visitor has open, and the links that restore it."""
