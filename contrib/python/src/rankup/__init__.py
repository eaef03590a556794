"""Sets up a worker of a distributed training job: `with rankup.worker() as w:`."""

from ._identity import Error
from ._worker import Worker, worker

__all__ = ["Error", "Worker", "worker"]
__version__ = "0.1.0"
