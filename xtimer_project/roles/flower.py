import asyncio
import logging
import secrets
import socket
import threading

from flower.app import Flower
from flower.options import options
from flower.urls import handlers, settings
from flower.views.monitor import Metrics
from tornado.httpserver import HTTPServer
from tornado.ioloop import IOLoop

from xtimer_project.celery_app import app
from xtimer_project.roles.listening import registered

log = logging.getLogger(__name__)

USER = "admin"
# Flower keeps about 4 kB for each task, and more for the ids in a batch.
TASKS_KEPT = 5000


async def _serve(sockets: list[socket.socket], password: str, stop: threading.Event) -> None:
    options.basic_auth = [f"{USER}:{password}"]
    options.max_tasks, options.read_only, options.enable_events = TASKS_KEPT, True, False
    options.purge_offline_workers = 600
    options.tasks_columns = "name,uuid,state,args,result,received"
    # Flower leaves its /metrics open whatever the password.
    handlers[:] = [handler for handler in handlers if handler != ("/metrics", Metrics)]
    own = {**settings, "cookie_secret": secrets.token_hex()}
    flower = Flower(capp=app, options=options, io_loop=IOLoop.current(), **own)
    HTTPServer(flower).add_sockets(sockets)
    flower.events.start()
    log.info("Flower is ready")
    await asyncio.to_thread(stop.wait)


def run(sockets: list[socket.socket], password: str, stop: threading.Event) -> None:
    with registered("flower", *sockets[0].getsockname()[:2]):
        asyncio.new_event_loop().run_until_complete(_serve(sockets, password, stop))
