"""A comparison in words, tables and figures. The command, a notebook and the page all draw from these."""
