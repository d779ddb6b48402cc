"""How people call Packshot: the Python client and the command line."""
