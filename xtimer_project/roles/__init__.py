"""Each role is a function that runs until `stop` is set. `up` runs them all as threads of one process."""
