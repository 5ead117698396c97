"""How to call: the worker, the address guard and the target types."""
