"""What users change: timers, endpoints, calendars, throttles, holds, and executions by hand."""
