"""The code that runs in the sandbox's child process. It imports only Jinja, so that the process starts quickly."""
