"""The sizes of request that a web process treats differently."""

# Up to this size, many requests can wait at once, for the rest of their body or for a shared commit.
SMALL_REQUEST_BYTES = 32 << 10
# A larger one takes a hundred megabytes once it is parsed, so a process works on one at a time.
LARGE_REQUEST_BYTES = 1 << 20
