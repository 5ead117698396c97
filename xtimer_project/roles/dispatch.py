import threading

from timers import process
from timers.dispatcher.dispatcher import Dispatcher
from timers.dispatcher.publisher import Publisher
from timers.store import databases
from timers.store.moving import handover, owners
from xtimer_project.celery_app import app


def run(stop: threading.Event) -> None:
    publisher = Publisher(app)
    if databases.SEVERAL:
        process.start("Mending moves", handover.mend, stop)
        process.start("Comparing owners", owners.compare, stop)
    process.wait_for_database(lambda: Dispatcher(publisher.publish)).run(stop)
    publisher.close()
