"""The console: pages on the Django admin site that read and write through the store."""
