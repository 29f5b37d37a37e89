"""The subcommands that find and repair mismatches."""
