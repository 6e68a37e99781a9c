"""The code for each kind of instruction, forward and in reverse."""
