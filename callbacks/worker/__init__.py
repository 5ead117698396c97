"""A worker process.

    Celery task ──ids──▶ sender ──claims──▶ attempts ──results──▶ recorder
    safety net ──lanes──▶

The sender is one asyncio loop that keeps the exact time. Everything that blocks has a thread of its own.
"""
