"""The node's parts, wired together. Nothing here listens or runs by itself: `service` sees to that."""

import time

from dicom_node.config.data_directory import DataDirectory
from dicom_node.config.settings import Settings
from dicom_node.deliver import outbox
from dicom_node.deliver.owed import check_what_is_owed
from dicom_node.deliver.webhook import Webhook
from dicom_node.ledger import deadlines
from dicom_node.ledger.clock import SystemClock
from dicom_node.ledger.database import Ledger
from dicom_node.priors import finder
from dicom_node.priors.query_probe import QueryProbe
from dicom_node.receive.reception import Reception
from dicom_node.review.desk import Desk
from dicom_node.review.refetch import Refetcher
from dicom_node.review.slabs import Slabs
from dicom_node.schedule import broker, signing
from dicom_node.schedule.dispatcher import Dispatcher
from dicom_node.schedule.leases import Leases
from dicom_node.schedule.readiness import ReadinessCheck
from dicom_node.schedule.releases import Releases
from dicom_node.spool.files import MB, Spool
from dicom_node.spool.retention import Retention


class Node:
    """One node's ledger, spool and the parts that work on them."""

    def __init__(self, settings: Settings, system_clock: SystemClock = time) -> None:
        self.settings = settings
        self.data_directory = DataDirectory(settings.data_dir)
        self.data_directory.create()
        self.ledger = Ledger(self.data_directory.ledger, system_clock)
        with self.ledger.write() as db:
            deadlines.restart(db)
        self.spool = Spool(self.data_directory.spool, settings.limits.object_mb * MB, self.ledger.clock)
        self.reception = Reception(settings, self.ledger, self.spool)
        self.releases = Releases(settings, self.spool)
        self.readiness = ReadinessCheck(settings, self.ledger, self.spool, self.releases, finder.start)
        self.leases = Leases(settings, self.ledger, self.spool)
        self.broker, self.broker_command = broker.choose_broker(settings)
        self.task_publisher = broker.TaskPublisher(self.broker, settings.jobs.time_limit_seconds)
        self.dispatcher = Dispatcher(self.ledger, self.task_publisher)
        self.retention = Retention(settings, self.ledger, self.spool)
        self.outboxes = {
            each.name: outbox.Outbox(each, outbox.connect_any(each, settings), self.ledger, self.spool)
            for each in settings.destinations
        }
        archives = {each.name: outbox.connect(each, settings) for each in settings.archives}
        self.priors = finder.PriorFinder(settings, self.ledger, self.spool, self.reception, archives)
        self.query_probe = QueryProbe(self.ledger)
        holders = {each.name: outbox.connect(each, settings) for each in settings.image_archives}
        refetcher = Refetcher(self.ledger, self.spool, self.reception, holders)
        self.desk = Desk(self.ledger, Slabs(self.ledger, self.spool), refetcher)
        self.webhook = Webhook(settings, self.ledger) if settings.webhook else None

    def watch(self) -> None:
        """Follow the system clock, take back lapsed leases, and update the alarms on what is owed."""
        deadlines.follow_system_clock(self.ledger)
        self.leases.expire()
        signing.report_overdue(self.ledger, self.settings.timing.deadline_seconds)
        check_what_is_owed(self.ledger, self.settings)

    def close(self) -> None:
        """Release the broker's connection, the spool and the ledger."""
        self.task_publisher.close()
        self.spool.close()
        self.ledger.close()
