"""What makes the other packages one program: settings, URLs, the Celery app, the MySQL backend,
each role's start, and the `xtimer` command with its terminal client.
"""
