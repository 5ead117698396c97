"""Each app's fence, which keeps workers from acting on what they have read ahead."""

from timers.store import sql


def move(app_id: int) -> None:
    """This waits for the claims that are being made. No ticket that was read before can be claimed after."""
    sql.insert("timers_fence", ("app_id", "number"), [(app_id, 1)], key=["app_id"], add=["number"])
