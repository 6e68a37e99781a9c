"""Marking a class: finding submissions, reading them, and examining each in a process of its
own."""
