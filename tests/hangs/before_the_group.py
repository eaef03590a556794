"""One rank waits for a lock file of an earlier build, and never joins the process group.

Of the kind of https://github.com/pytorch/pytorch/issues/189245
"""

import os
import time

from common import begin


def build_extension():
    while os.environ["RANK"] == "2":
        time.sleep(0.1)  # culprit: 2


build_extension()
begin()
