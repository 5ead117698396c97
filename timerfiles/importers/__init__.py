"""Other schedulers' jobs as timers. An importer only reads, and says what it could not carry over."""
