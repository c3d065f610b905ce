"""Each event, visit and notice, as a message of its own."""

import json

from specinf_host.events import Event, Notice, Report, Visit
from specinf_host.inputs.names import safe_name
from specinf_host.observer import Observer
from specinf_host.outputs.mqtt.outbox import MqttOutbox

TOPIC_OF_TYPE = {Event: "event", Visit: "visit", Notice: "notice"}
NOT_OF_A_NODE = ("broker", "waiting")


class Publisher(Observer):
    def __init__(self, outbox: MqttOutbox, prefix: str) -> None:
        self._outbox = outbox
        self._prefix = prefix
        self._ids: dict[str, str] = {}

    def id_of(self, node: str) -> str:
        return self._ids.get(node) or safe_name(node)

    def event(self, event: Report, now: float) -> None:
        if event.kind in NOT_OF_A_NODE:
            return
        fields = event.fields()
        # A port's name may pass to another board at the next restart; a serial number will not.
        if fields.get("device"):
            self._ids.setdefault(event.node, safe_name(fields["device"]))
        topic = f"{self._prefix}/node/{self.id_of(event.node)}/{TOPIC_OF_TYPE[type(event)]}"
        self._outbox.put(topic, json.dumps(fields))
