"""When to call: timers, their executions, and the API and admin over them."""
