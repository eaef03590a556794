"""A rank's prefetching thread dies of an exception, and its main thread waits for the next batch.

Of the kind of https://github.com/RadarML/red-rover/issues/23
"""

import queue
import threading

from common import begin
from training import batches, wrap


def prefetch():
    for step, batch in enumerate(batches(5)):
        if (rank, step) == (0, 3):
            raise OSError("a bad file")
        ready.put(batch)


rank = begin()
model = wrap()
ready = queue.Queue()
threading.Thread(target=prefetch).start()
for _ in range(5):
    batch = ready.get()  # culprit: 0
    model(batch).sum().backward()
