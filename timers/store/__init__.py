"""Every read and write that matters, as named functions. Only this package knows SQL.

    moving         taking an app, or everything, to another database, and sanitizing a copy
    housekeeping   retention, and what else is done now and then
    editing        what users change: timers, endpoints, calendars, throttles, holds, and executions by hand
    queries        what users and operators read
    firing         planning, claiming and recording
    accounts       apps, keys, brokers and people

Imports run down this list, and all of them share the modules beside this file.

Locks are taken in one order: timers, then executions, then tallies. Workers go the other way round,
and so pass over what is locked instead of waiting. What still deadlocks is run again.
"""
