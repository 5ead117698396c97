"""The one way in which background work is done: in bounded steps, for which apps take turns.

This knows no database. `step.py` is one transaction's worth of work, and `stage.py` runs one after another.
"""
