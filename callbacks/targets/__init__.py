"""The built-in target types. They register through an entry point, as a plugin does."""
