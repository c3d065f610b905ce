"""Whether a node is there.

A node with energy gives a sign of life at every heartbeat, which its period and its power set. It is gone
when it has missed three, when its link closes, or when it never says hello. A sleep that it has announced
puts the deadline off, and excuses a link that closes.
"""

import math
from enum import Enum, auto
from typing import Literal

from specinf_node.protocol.packets import heartbeat_ms

MISSED_SIGNS = 3
HELLO_S = 20.0  # after the link first opens
WAKE_GRACE_S = 30.0  # after a sleep at whose end the node has promised to speak

Happening = Literal["opened", "spoke", "slept", "closed", "overdue", "refused"]


class Contact(Enum):
    UNKNOWN = auto()
    AWAITED = auto()
    PRESENT = auto()
    ASLEEP = auto()
    GONE = auto()
    REFUSED = auto()


# What is not listed changes nothing.
TRANSITIONS: dict[Contact, dict[Happening, Contact]] = {
    Contact.UNKNOWN: {"opened": Contact.AWAITED, "spoke": Contact.PRESENT, "refused": Contact.REFUSED},
    Contact.AWAITED: {
        "spoke": Contact.PRESENT,
        "closed": Contact.GONE,
        "overdue": Contact.GONE,
        "refused": Contact.REFUSED,
    },
    Contact.PRESENT: {"slept": Contact.ASLEEP, "closed": Contact.GONE, "overdue": Contact.GONE},
    Contact.ASLEEP: {"spoke": Contact.PRESENT, "overdue": Contact.GONE},
    Contact.GONE: {"spoke": Contact.PRESENT, "refused": Contact.REFUSED},
    Contact.REFUSED: {"spoke": Contact.PRESENT, "closed": Contact.GONE},
}
WHY_OVERDUE = {
    Contact.AWAITED: "it has not said hello",
    Contact.PRESENT: "it has fallen silent",
    Contact.ASLEEP: "it has not woken",
}


class Presence:
    def __init__(self) -> None:
        self.state = Contact.UNKNOWN
        self.heard_at: float | None = None
        self.asleep_until: float | None = None  # as announced; None once the node has spoken again
        self.period_ms = 0
        self.steady = True  # as the node's last voltage said
        self._deadline = math.inf

    @property
    def deadline(self) -> float | None:
        return self._deadline if self.state in WHY_OVERDUE else None

    def opened(self, now: float) -> None:
        if self.move("opened"):
            self._deadline = now + HELLO_S

    def spoke(self, now: float) -> bool:
        """Whether that is news: the node was not known to be there."""
        is_news = self.state not in (Contact.PRESENT, Contact.ASLEEP)
        self.move("spoke")
        self.heard_at, self.asleep_until = now, None
        self._deadline = now + self._patience_s
        return is_news

    def slept(self, now: float, duration_s: float, prompt: bool) -> None:
        """The next announcement may be lost, so a node that makes no promise is allowed two such sleeps."""
        self.move("slept")
        self.steady = False
        self.asleep_until = now + duration_s
        self._deadline = self.asleep_until + (
            WAKE_GRACE_S if prompt else max(self._patience_s, 1.1 * duration_s)
        )

    def move(self, happening: Happening) -> bool:
        """Whether the state has changed."""
        before = self.state
        self.state = TRANSITIONS[before].get(happening, before)
        return self.state is not before

    @property
    def _patience_s(self) -> float:
        return (MISSED_SIGNS + 1) * heartbeat_ms(self.period_ms, self.steady) / 1000
