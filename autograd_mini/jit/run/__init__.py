"""Running a tape: its memory, its threads, and Ctrl-C."""
