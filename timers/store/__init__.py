"""Every read and write that matters, as named functions. Only this package knows SQL.

Locks are taken in one order: timers, then executions, then tallies. A claim under rules goes the other
way round, and so never waits for a lock but its throttle's. What still deadlocks is run again.
"""
