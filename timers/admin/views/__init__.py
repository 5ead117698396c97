"""The console's pages, and what their buttons do. `timers/admin/urls.py` lists them."""
