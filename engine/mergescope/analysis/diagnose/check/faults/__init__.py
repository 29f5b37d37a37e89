"""The faults that `check` looks for. Each function takes a `Subject` and yields what it finds."""
