"""The command line: parses arguments, runs a command, prints its result."""
