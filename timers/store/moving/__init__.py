"""Taking an app, or a whole installation, to another database, and sanitizing a copy."""
