"""Which task runs next and where, and what has finished."""
