"""Django's MySQL backend, with one change."""

from django.db.backends.mysql import base


class DatabaseWrapper(base.DatabaseWrapper):
    def set_autocommit(
        self, autocommit: bool, force_begin_transaction_with_broken_autocommit: bool = False
    ) -> None:
        # After a transaction lost its connection, Django would open another just to turn autocommit back on.
        # On a hung server that is a second timeout, and the next connection starts in autocommit anyway.
        if self.connection is not None or not autocommit:
            super().set_autocommit(autocommit, force_begin_transaction_with_broken_autocommit)
