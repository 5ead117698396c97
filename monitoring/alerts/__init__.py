"""Telling people about an incident: once, in time, and again when it is over."""

from monitoring.alerts.channels import check_url

__all__ = ["check_url"]
