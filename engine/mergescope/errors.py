"""The one error type."""


class MergescopeError(Exception):
    """Something that the user can act on. The message names the file, the cause and what to do."""
