"""What every kernel is built on: compiling and caching, structs, spans and machine operations."""
