"""Timers as files: `xtimer apply`, `export` and `import`. Talks to the service only through its API."""
