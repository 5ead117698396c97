"""Stands for the reader's own code in the recipes."""

from unittest.mock import Mock

bank, gifts, invoices, mail, orders, search = (Mock() for _ in range(6))
orders.cancel_if_unpaid = lambda order_id: print("Cancelling, unless it is paid:", order_id)
