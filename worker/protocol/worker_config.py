"""All that a worker knows when it starts. What to do with a study comes with each job."""

import logging
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from worker.protocol.broker import BrokerConfig
from worker.protocol.job import Message, Presence
from worker.protocol.logs import Format
from worker.protocol.tls import Tls

_VARIABLE = "_PULMONODE_WORKER_SETUP"


@dataclass(frozen=True)
class NodeAddress:
    """Where a worker finds the node, and the token that it shows there."""

    token: str = field(repr=False)
    url: str = "http://node"
    socket: Path | None = None  # on the node's own machine
    tls: Tls | None = None


class WorkerConfig(Message):
    """The settings that a worker process starts with."""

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
        """What the worker tells the node about itself."""
        return Presence(name=self.name, slots=self.processes)

    def as_environment(self) -> dict[str, str]:
        """Encode the settings as an environment variable, for starting a worker as a child process."""
        return {_VARIABLE: self.model_dump_json()}

    @classmethod
    def from_environment(cls) -> Self:
        """Read the settings that `as_environment` wrote."""
        return cls.model_validate_json(os.environ[_VARIABLE])
