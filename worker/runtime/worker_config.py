"""All that a worker knows when it starts. What to do with a study comes with each job."""

import logging
import os
from pathlib import Path
from typing import Self

from worker.protocol.broker import BrokerConfig
from worker.protocol.job import Message, Presence
from worker.protocol.logs import Format
from worker.runtime.node_client import NodeAddress

_VARIABLE = "_PULMONODE_WORKER_SETUP"


class WorkerConfig(Message):
    name: str
    node: NodeAddress
    broker: BrokerConfig
    processes: int
    threads: int
    models: Path | None
    log_level: int = logging.INFO
    log_format: Format = "text"

    @property
    def presence(self) -> Presence:
        return Presence(name=self.name, slots=self.processes)

    def as_environment(self) -> dict[str, str]:
        return {_VARIABLE: self.model_dump_json()}

    @classmethod
    def from_environment(cls) -> Self:
        return cls.model_validate_json(os.environ[_VARIABLE])
