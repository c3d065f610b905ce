"""Act as soon as a node may have seen something, and take it back if the host changes its mind.

python examples/watch_for.py cat /dev/ttyACM0
"""

import sys

from specinf_host import Event, Listener

wanted, *ports = sys.argv[1:]
alerted: set[str] = set()

for event in Listener(*ports):
    if not isinstance(event, Event):
        continue
    if event.label == wanted and event.id not in alerted:
        alerted.add(event.id)
        print(f"{event.node}: perhaps a {wanted}", flush=True)
    elif event.label != wanted and event.id in alerted:
        alerted.remove(event.id)
        print(f"{event.node}: no, a {event.label}", flush=True)
    elif event.kind == "commit" and event.id in alerted:
        print(f"{event.node}: a {wanted}, {event.confidence:.0%} sure")
        break
