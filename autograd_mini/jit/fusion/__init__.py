"""From operations on large arrays to *nests*: loops whose bodies are operations of the table.

`stages` chooses which arrays are worth storing. `statements` writes each of those as a formula for
one element, with the others written into it. `schedule` puts statements that go over the same
elements in one nest, and `loops` orders each nest's loops and picks the one that lies in lanes.
"""
