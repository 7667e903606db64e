"""The node's parts, wired together. Nothing here listens or runs by itself: `service` sees to that."""

import time

from dicom_node.config.data_directory import DataDirectory
from dicom_node.config.settings import Settings
from dicom_node.deliver import outbox
from dicom_node.deliver.webhook import Webhook
from dicom_node.ledger.database import Clock, Ledger
from dicom_node.priors.finder import PriorFinder
from dicom_node.receive.reception import Reception
from dicom_node.schedule import broker
from dicom_node.schedule.leases import Leases
from dicom_node.schedule.readiness import ReadinessCheck
from dicom_node.schedule.results import Results
from dicom_node.schedule.waker import Waker
from dicom_node.spool.files import MB, Spool
from dicom_node.spool.retention import Retention


class Node:
    def __init__(self, settings: Settings, clock: Clock = time.time) -> None:
        self.settings = settings
        self.home = DataDirectory(settings.data_dir)
        self.home.create()
        self.ledger = Ledger(self.home.ledger, clock)
        self.spool = Spool(self.home.spool, settings.limits.object_mb * MB, clock)
        self.reception = Reception(settings, self.ledger, self.spool)
        self.results = Results(settings, self.spool)
        self.reviewer = ReadinessCheck(settings, self.ledger, self.spool, self.results)
        self.leases = Leases(settings, self.ledger, self.results)
        self.broker, self.broker_command = broker.choose_broker(settings)
        self.bell = broker.TaskPublisher(self.broker, settings.jobs.time_limit_seconds)
        self.waker = Waker(self.ledger, self.bell)
        self.retention = Retention(settings, self.ledger, self.spool)
        self.outboxes = {
            each.name: outbox.Outbox(each, outbox.connect(each, settings), self.ledger, self.spool)
            for each in settings.destinations
        }
        archives = {each.name: outbox.connect(each, settings) for each in settings.archives}
        self.priors = PriorFinder(settings, self.ledger, self.spool, self.reception, archives)
        outbox.notice_orphans(self.ledger, settings)
        self.webhook = Webhook(settings, self.ledger) if settings.webhook else None

    def close(self) -> None:
        self.bell.close()
        self.spool.close()
        self.ledger.close()
