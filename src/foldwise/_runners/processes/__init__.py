"""Worker processes on this machine, which can be killed and replaced."""
