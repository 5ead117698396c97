"""Every read and write that matters, as named functions. Only this package knows SQL.

Locks are taken in one order: timers, then executions, then tallies. Workers go the other way round,
and so pass over what is locked instead of waiting. What still deadlocks is run again.
"""
