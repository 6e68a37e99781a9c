"""From a recorded graph to a flat list of instructions over numbered slots."""
