"""From data as users hold it to the arrays that the engine reads."""
