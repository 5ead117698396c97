import threading

from timers.dispatcher.dispatcher import Dispatcher
from timers.dispatcher.publisher import Publisher
from xtimer_project.celery_app import app


def run(stop: threading.Event) -> None:
    publisher = Publisher(app)
    Dispatcher(publisher.publish).run(stop)
    publisher.close()
