import os
import re
import signal
import subprocess
import time

from standardwebhooks import Webhook

from rig.api import wait_for
from rig.cluster import Embedded


def test_up_prints_a_line_that_rings_and_survives_being_killed(tmp_path, receiver):
    with Embedded(tmp_path) as up:
        curl = wait_for(lambda: re.search(r"^curl .*", up.log, re.MULTILINE))[0]
        subprocess.run(f"{curl} --noproxy '*' --fail", shell=True, check=True, capture_output=True)
        shop = up.create_app("shop")
        wait_for(lambda: "Ring!" in up.log)

        shop.post("/timers", {"schedule": {"after": 1}, "target": {"url": receiver.url, "json": 1}})
        up.kill()
        time.sleep(1)
        assert receiver.calls == []
        up.start()
        (call,) = receiver.wait()
        assert Webhook(shop.signing_secret).verify(call.body, dict(call.headers)) == 1
        assert "Timers can fire" in up.run("status").stdout

        os.kill(up.web.pid, signal.SIGINT)
        wait_for(lambda: not up.web.alive)
        assert up.web.exit_code == 0 and "Traceback" not in up.log
        wait_for(lambda: up.run("status", check=False).returncode == 1)
