"""What xtimer is compared with. Each makes `count` signed POSTs, due `gap` seconds apart.

A peer that has not finished in time is stopped. Its rate is then that of the calls that arrived, and its
notes count the missing ones.
"""
