"""From candidates to an execution plan, without fitting anything."""
