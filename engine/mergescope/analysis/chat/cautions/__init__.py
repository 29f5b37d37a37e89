"""What to tell someone about a rendered request: what went wrong in it, and what the template did by itself."""
