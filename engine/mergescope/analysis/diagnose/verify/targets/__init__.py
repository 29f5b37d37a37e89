"""What `verify` can test: a function, a program, a server, or answers that were recorded."""
