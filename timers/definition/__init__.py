"""Validation of what users send, shared by the API and the admin."""
