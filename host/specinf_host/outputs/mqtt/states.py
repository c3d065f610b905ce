"""What is so now, in retained topics: whether each node is there, and who is in its view."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from specinf_host.events import Event, Notice, Photo, Report, Visit
from specinf_host.inputs.names import safe_name
from specinf_host.links.broker import OFFLINE, ONLINE, Broker
from specinf_host.messages import Gone, InView, Message, Silent
from specinf_host.model import Model
from specinf_host.observer import Observer
from specinf_host.outputs.health import HEALTH_OF_NOTICE, SignOfLife
from specinf_host.outputs.mqtt import discovery
from specinf_host.outputs.mqtt.publisher import NOT_OF_A_NODE

FRESH_S = 60.0  # a capture older than this is history: it must not switch anyone's lights on
# These tell of the past, so they stay true while their node is away.
LASTING = ("picture", "last_visit")


@dataclass
class _Node:
    name: str
    id: str
    topic: str
    model: Model | None = None
    labels: list[str] = field(default_factory=list)  # that have a count
    visits: dict[str, Visit] = field(default_factory=dict)  # going on, by label
    in_view: dict[str, int] = field(default_factory=dict)  # how many of each label there last were, if any
    fresh: bool = False
    is_there: bool = False
    view_is_known: bool = True  # until it is, a count of 0 would switch off the lights on whoever is there
    configs: set[str] = field(default_factory=set)  # the topics of its entities
    has_capacitor: bool = False


class States(Observer):
    """It hears everything, because a label that `only` leaves out still shows that another has gone."""

    def __init__(self, broker: Broker, id_of: Callable[[str], str], only: Collection[str]) -> None:
        self._broker = broker
        self._id_of = id_of
        self._only = only
        self._nodes: dict[str, _Node] = {}
        self._topics: set[str] = set()
        broker.subscribe(f"{broker.address.prefix}/node/+/host", self._disown)

    def model(self, node: str, model: Model, now: float) -> None:
        it = self._node(node)
        it.model, it.visits, it.has_capacitor = model, {}, False
        it.view_is_known = not model.task.watches
        self._publish_status(it, it.is_there)
        it.labels = [label for label in model.classes[1:] if model.task.watches and self._wanted(label)]
        earlier, it.configs = it.configs, set()
        self._announce(it, discovery.of_any_node(it.topic))
        if model.task.watches:
            self._announce(it, discovery.of_watching_node(it.topic, it.labels))
            self._publish_view(it)
        else:
            self._announce(it, discovery.of_classifying_node(it.topic))
            self._publish_state(it, None)
        for topic in earlier - it.configs:
            self._broker.retain(topic, "")

    def message(self, node: str, message: Message | None, now: float) -> None:
        if not isinstance(message, SignOfLife | Silent | Gone):
            return
        it = self._node(node)
        is_stale = isinstance(message, InView) and message.age_s >= FRESH_S
        if it.visits and (is_stale or isinstance(message, Silent)):
            it.view_is_known = False
        if isinstance(message, InView) and it.model:
            it.in_view.update(Counter(it.model.classes[subject.label] for subject in message.subjects))
            # Stored visits that this view ends must not show as going on, so look once the engine has had it.
            it.fresh = it.fresh and not is_stale
            asyncio.get_running_loop().call_soon(self._settle, it, not is_stale)
        self._publish_status(it, isinstance(message, SignOfLife))

    def event(self, event: Report, now: float) -> None:
        if isinstance(event, Visit):
            self._take_visit(self._node(event.node), event)
        elif isinstance(event, Notice):
            if event.kind in HEALTH_OF_NOTICE and event.kind not in NOT_OF_A_NODE:
                self._publish_status(self._node(event.node), HEALTH_OF_NOTICE[event.kind] == "online")
        elif event.kind == "commit":
            self._take_commit(self._node(event.node), event)

    def photo(self, photo: Photo, now: float) -> None:
        it = self._node(photo.node)
        if photo.label in it.labels:
            self._broker.retain(f"{it.topic}/picture", photo.jpeg)

    def _take_commit(self, it: _Node, commit: Event) -> None:
        if it.model and not it.model.task.watches:
            self._publish_state(it, commit if self._wanted(commit.label) else None)
        if commit.volts is not None:
            if not it.has_capacitor:
                self._announce(it, discovery.of_capacitor(it.topic))
            it.has_capacitor = True
            self._broker.retain(f"{it.topic}/volts", str(commit.volts))

    def _take_visit(self, it: _Node, visit: Visit) -> None:
        if visit.label not in it.labels:
            return
        if visit.kind == "arrive":
            it.visits[visit.label] = visit
            if not visit.continues:
                self._broker.retain(f"{it.topic}/last_visit", json.dumps(visit.fields()))
        else:
            it.visits.pop(visit.label, None)
        self._publish_view(it)

    def _settle(self, it: _Node, fresh: bool) -> None:
        it.fresh, it.view_is_known = fresh, it.view_is_known or fresh
        self._publish_view(it)
        self._publish_status(it, it.is_there)

    def _publish_status(self, it: _Node, is_there: bool) -> None:
        it.is_there = is_there
        self._broker.retain(f"{it.topic}/status", ONLINE if is_there and it.view_is_known else OFFLINE)

    def _publish_view(self, it: _Node) -> None:
        """A count stays at its last value through the hold, so that it is 0 only between visits."""
        present = it.visits if it.fresh else {}
        for label in it.labels:
            count = it.in_view.get(label, 1) if label in present else 0
            self._broker.retain(discovery.count_topic(it.topic, label), str(count))
        self._publish_state(it, next(reversed(present.values()), None))

    def _publish_state(self, it: _Node, report: Event | Visit | None) -> None:
        fields = report.fields() if report else {"node": it.name, "label": None}
        self._broker.retain(f"{it.topic}/state", json.dumps(fields))

    def _announce(self, it: _Node, entities: Iterable[discovery.Entity]) -> None:
        device_id = f"{safe_name(self._broker.address.prefix)}_{it.id}"
        model = f"specinf {it.model.name}" if it.model else "specinf"
        device = {"identifiers": [device_id], "name": it.name, "model": model}
        alive = [{"topic": self._broker.status_topic}, {"topic": f"{it.topic}/status"}]
        for platform, key, config in entities:
            config |= {"unique_id": f"{device_id}_{key}", "device": device, "origin": {"name": "specinf"}}
            if key not in LASTING:
                config |= {"availability": alive, "availability_mode": "all"}
            it.configs.add(topic := f"{discovery.PREFIX}/{platform}/{device_id}_{key}/config")
            self._broker.retain(topic, json.dumps(config))

    def _node(self, name: str) -> _Node:
        if name not in self._nodes:
            id = self._id_of(name)
            it = self._nodes[name] = _Node(name, id, f"{self._broker.address.prefix}/node/{id}")
            self._topics.add(it.topic)
            self._broker.retain(f"{it.topic}/host", self._broker.status_topic)
        return self._nodes[name]

    def _disown(self, topic: str, host: bytes) -> None:
        """A node that an earlier run of this host left online is not, until it says so again."""
        node_topic = topic.removesuffix("/host")
        if host == self._broker.status_topic.encode() and node_topic not in self._topics:
            self._broker.retain(f"{node_topic}/status", OFFLINE)

    def _wanted(self, label: str) -> bool:
        return not self._only or label in self._only
