"""From a file to a frame of unparsed cells."""
