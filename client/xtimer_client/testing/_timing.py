"""The service's timing code. In the client's own wheel, a copy of that package hides this module."""

from timers.timing import *  # noqa: F403
