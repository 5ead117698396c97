"""One module for each entry in the sidebar."""
