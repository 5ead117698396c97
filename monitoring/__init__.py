"""Health, metrics, alerts and the dashboard."""
