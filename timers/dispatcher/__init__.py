"""Plans what falls due in the next seconds, and tells the workers."""
