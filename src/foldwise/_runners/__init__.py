"""Where tasks run: in this process, on threads, in worker processes or on a cluster."""
