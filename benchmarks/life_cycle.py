"""Runs the state machine of `tests.life_cycle` over many studies, or shows that it finds known faults.

python -m benchmarks.life_cycle [--studies 4000] [--seed 1]
python -m benchmarks.life_cycle --without-fixes

Exits with 1 if an invariant breaks or, with `--without-fixes`, if a fault goes unnoticed.
"""

import argparse
import logging
import re
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any
from unittest.mock import patch

from dicom_node.deliver import outbox
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.deliveries import Delivery
from dicom_node.ledger.results import Result
from dicom_node.ledger.reviews import StoredReview
from dicom_node.ledger.studies import Study
from dicom_node.receive.moves import Moves
from dicom_node.schedule import actions, releases
from tests import life_cycle
from worker.intake.patient import Identity

EXAMPLES_AT_ONCE = 20
MAX_EXAMPLES_FOR_A_FAULT = 1000


def ignore_corrections() -> AbstractContextManager[Any]:
    """An image that comes again is a mere duplicate, whoever it names."""
    return patch.object(Identity, "corrects", lambda self, earlier: False)


def let_cancel_end_a_conflict() -> AbstractContextManager[Any]:
    """The doubt about a patient is only a state, which Cancel overwrites."""
    cancel = actions.cancel

    def cancel_and_forget(db: Transaction, study: Study, who: str) -> None:
        cancel(db, study, who)
        db.update("studies", study.id, identity_in_doubt=False)

    return patch.object(actions, "cancel", cancel_and_forget)


def give_up_after_five_failures() -> AbstractContextManager[Any]:
    """The fifth failure counts as a refusal of the type, whose alarm the next study clears."""
    refuse = outbox.Outbox._refuse

    def refuse_type(
        self: outbox.Outbox, db: Transaction, delivery: Delivery, error: str, unsupported: bool
    ) -> None:
        refuse(self, db, delivery, error, unsupported or delivery.failures >= 4)

    stack = ExitStack()
    stack.enter_context(patch.object(outbox, "FAILURES_BEFORE_REFUSAL", 5))
    stack.enter_context(patch.object(outbox.Outbox, "_refuse", refuse_type))
    return stack


def go_on_awaiting_a_failed_move() -> AbstractContextManager[Any]:
    """Whatever the PACS sends of the series afterwards is taken for the prior."""
    return patch.object(Moves, "end", lambda self, move, completed: set())


def forget_the_signature() -> AbstractContextManager[Any]:
    """A later analysis is released over a verified result, as over any other."""
    release = releases.Releases.release

    def release_regardless(self: releases.Releases, db: Transaction, study: Study, result: Result) -> None:
        with patch.object(Result, "verified", False):
            release(self, db, study, result)

    return patch.object(releases.Releases, "release", release_regardless)


def ignore_who_holds_a_review() -> AbstractContextManager[Any]:
    """Whoever opens a study has it."""
    return patch.object(StoredReview, "holder_at", lambda self, now: None)


# Each fault, how to put it back, and a pattern for the invariant that it must break.
FAULTS: list[tuple[str, Callable[[], AbstractContextManager[Any]], str]] = [
    (
        "A corrected study's result leaves under the old patient",
        ignore_corrections,
        "an object left under|a patient is in doubt",
    ),
    (
        "Cancel and Resend deliver a study with two patients",
        let_cancel_end_a_conflict,
        "an object left under",
    ),
    (
        "A PACS that fails for a while never gets the rest",
        give_up_after_five_failures,
        "is done with no alarm",
    ),
    (
        "A study that was sought as a prior is never analysed",
        go_on_awaiting_a_failed_move,
        "is ignored with no",
    ),
    ("A later analysis replaces a signed result", forget_the_signature, "followed a signed one"),
    ("Two readers overwrite each other", ignore_who_holds_a_review, "what another has open"),
]


def cover(studies: int, seed: int) -> None:
    """Run until so many studies have been sent, and print what happened to them."""
    covered, started = Counter[str](), time.process_time()
    while covered["studies"] < studies:
        covered += life_cycle.run(EXAMPLES_AT_ONCE, seed * 10**6 + covered["studies"])
        print(f"{covered['studies']:,} studies", file=sys.stderr, flush=True)
    print(f"| Seed {seed}, {time.process_time() - started:.0f} s of CPU | Count |\n|---|---|")
    for name, count in sorted(covered.items()):
        print(f"| {name} | {count:,} |")
    print("| broken invariants | 0 |")


def find_faults(seed: int) -> bool:
    """Take out each fix in turn, print how the machine notices, and return whether it always does."""
    print("| Fault put back | Studies until found | Broken invariant |\n|---|---|---|")
    missed = 0
    for fault, put_back, expected in FAULTS:
        try:
            with put_back():
                life_cycle.run(MAX_EXAMPLES_FOR_A_FAULT, seed)
        except AssertionError as error:
            print(f"| {fault} | {life_cycle.LifeCycle.counts['studies']:,} | {error} |", flush=True)
            missed += not re.search(expected, str(error))
        else:
            print(f"| {fault} | not found | |", flush=True)
            missed += 1
    return not missed


def main() -> None:
    """Run what the command line asks for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--without-fixes", action="store_true")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    if arguments.without_fixes:
        sys.exit(not find_faults(arguments.seed))
    cover(arguments.studies, arguments.seed)


if __name__ == "__main__":
    main()
