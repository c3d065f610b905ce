"""Count a record's commits by hour and label.

python examples/count_by_hour.py garden.db
"""

import sys
from collections import Counter
from datetime import datetime

from specinf_host import Event, Record

with Record(sys.argv[1]) as record:
    counts = Counter(
        (f"{datetime.fromtimestamp(time):%Y-%m-%d %H}:00", event.label)
        for time, event in record.events()
        if isinstance(event, Event) and event.kind == "commit"
    )
for (hour, label), count in sorted(counts.items()):
    print(hour, label, count)
