"""Turns the settings into what a worker needs to know."""

import os
import re
import socket

from dicom_node.config.data_directory import DataDirectory
from dicom_node.config.errors import UserError
from dicom_node.config.settings import Settings
from dicom_node.schedule import broker as brokers
from worker.protocol.broker import BrokerConfig
from worker.protocol.worker_config import NodeAddress, WorkerConfig

LOCAL = "local"


def local(settings: Settings, broker: BrokerConfig, name: str = LOCAL) -> WorkerConfig:
    """Configure a worker on the node's machine, which has access to its data folder."""
    directory = DataDirectory(settings.data_dir)
    return _worker_config(
        settings, name, NodeAddress(directory.worker_token(), socket=directory.node_socket), broker
    )


def separate(settings: Settings) -> WorkerConfig:
    """Configure `pulmonode worker`, for a node on this machine or on another."""
    worker = settings.worker
    name = re.sub(r"[^\w.-]", "-", socket.gethostname())[:100] + f":{os.getpid()}"
    if not worker.node_url:
        if not DataDirectory(settings.data_dir).ledger.exists():
            raise UserError(
                f"No node has run in {settings.data_dir}. For a node on another machine,"
                " set worker.node_url, worker.token and broker.url."
            )
        return local(settings, brokers.choose_broker(settings)[0], name)
    if not settings.broker.url:
        raise UserError("broker.url: a worker with worker.node_url needs the Redis that the node uses.")
    assert worker.token
    tls = worker.tls.files if worker.tls else None
    address = NodeAddress(worker.token.get_secret_value(), str(worker.node_url), tls=tls)
    return _worker_config(settings, name, address, brokers.choose_broker(settings)[0])


def _worker_config(settings: Settings, name: str, node: NodeAddress, broker: BrokerConfig) -> WorkerConfig:
    worker = settings.worker
    processes = max(worker.processes, 1)
    threads = worker.threads or (0 if processes == 1 else max((os.cpu_count() or 1) // processes, 1))
    return WorkerConfig(
        name=name,
        node=node,
        broker=broker,
        processes=processes,
        threads=threads,
        models=worker.models,
        log_format=settings.log_format,
    )
