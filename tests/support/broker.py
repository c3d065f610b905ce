"""A real MQTT broker."""

import socket
import subprocess
from contextlib import closing

from paho.mqtt import client as paho

from support.hosts import until

PASSWORD = "open-sesame"


class Mosquitto:
    """A real broker on loopback that wants a password, and that keeps nothing when it restarts."""

    def __init__(self, folder, need_program):
        with closing(socket.create_server(("127.0.0.1", 0))) as probe:
            self.port = probe.getsockname()[1]
        passwords, settings = folder / "passwords", folder / "mosquitto.conf"
        subprocess.run([need_program("mosquitto_passwd"), "-c", "-b", passwords, "me", PASSWORD], check=True)
        # Started as root, Mosquitto would otherwise become a user who cannot read the folder.
        settings.write_text(f"listener {self.port} 127.0.0.1\npassword_file {passwords}\nuser root\n")
        self.url = f"mqtt://me:{PASSWORD}@127.0.0.1:{self.port}"
        self._command = [need_program("mosquitto"), "-c", settings]
        self._clients = []
        self.settings = settings

    def start(self):
        self._process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)
        until(self._answers)

    def stop(self):
        self._process.kill()
        self._process.wait()
        while self._clients:
            self._clients.pop().loop_stop()

    def watch(self):
        """The texts that come from now on, retained ones first, by topic."""
        heard, subscribed = {}, []
        client = self.client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.username_pw_set("me", PASSWORD)
        client.on_message = lambda _c, _u, m: heard.setdefault(m.topic, []).append(
            m.payload.decode("latin-1")
        )
        client.on_subscribe = lambda *details: subscribed.append(True)
        client.connect("127.0.0.1", self.port)
        client.subscribe("#", qos=1)
        client.loop_start()
        self._clients.append(client)
        until(lambda: subscribed)
        return heard

    def _answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
