import subprocess
import sys

# The kernel may hand a signal to any thread, and under load it does.
SIGNALLED_ON_ANOTHER_THREAD = """
import signal, threading, time
from timers import process

stop = process.stop_on_signal()

def role():
    time.sleep(0.2)
    signal.pthread_kill(threading.get_ident(), signal.SIGTERM)
    print(stop.wait(10))

thread = threading.Thread(target=role)
thread.start()
thread.join()
"""


def test_sigterm_stops_a_role_whichever_thread_receives_it():
    said = subprocess.check_output([sys.executable, "-c", SIGNALLED_ON_ANOTHER_THREAD], text=True)

    assert said == "True\n"
