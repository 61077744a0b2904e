"""Every setting, declared once for the command line, the Python API and a TOML plan."""
