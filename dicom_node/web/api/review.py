"""The review: the worklist, and what a reader does with one study."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response

from dicom_node.admin.studies import Id, Summary
from dicom_node.ledger import identities, reviews, studies, worklist
from dicom_node.ledger.database import Transaction
from dicom_node.ledger.reviews import StoredReview
from dicom_node.ledger.studies import Study
from dicom_node.node import Node
from dicom_node.review import rules
from dicom_node.review.desk import InvalidWork
from dicom_node.review.lane import LaneUnavailable
from dicom_node.review.patients import doubt_about
from dicom_node.review.refetch import WantedSeries
from dicom_node.review.slabs import as_bytes
from dicom_node.schedule.actions import NotPossible
from dicom_node.spool.retention import DAY_SECONDS
from dicom_node.web import audit
from dicom_node.web.api import review_shapes as shapes
from dicom_node.web.api.review_shapes import Lookup, Revision, Sheet, WorklistFilters
from dicom_node.web.api.studies import STUDY, study_or_404
from dicom_node.web.auth.access import Administrator, Reader, Signer, TheNode, Viewer
from worker.protocol.review import Click, Signature

router = APIRouter(tags=["review"])

REVIEW = STUDY + "/review"
MAX_MATCHES = 50
NOT_ANALYSED_DAYS = 7

_IF_FREE = shapes.Opening()


@router.get("/worklist")
def list_worklist(
    request: Request, node: TheNode, who: Viewer, filters: Annotated[WorklistFilters, Query()]
) -> shapes.Worklist:
    """List the studies that wait for a reader, most urgent first."""
    with node.ledger.read() as db:
        since = db.now - filters.days * DAY_SECONDS if filters.days else 0
        found, total = worklist.page(db, filters.search, since, filters.offset, filters.limit)
        not_analysed = worklist.count_not_analysed(db, since or db.now - NOT_ANALYSED_DAYS * DAY_SECONDS)
    audit.record_look(
        node.ledger, request, who, "view-worklist", detail=filters.search and f"search {filters.search}"
    )
    node.desk.warm_up()
    end = filters.offset + len(found)
    return shapes.Worklist(
        studies=shapes.Waiting.each(found),
        total=total,
        next_offset=end if end < total else None,
        not_analysed=not_analysed,
    )


@router.get("/worklist/lookup")
def look_up(
    request: Request, node: TheNode, who: Viewer, query: Annotated[Lookup, Query()]
) -> shapes.Matches:
    """Find the studies with exactly this accession number or study UID, newest first."""
    with node.ledger.read() as db:
        if query.study_uid:
            study = studies.with_uid(db, query.study_uid)
            found = [study] if study and query.accession in ("", study.accession) else []
        else:
            found = worklist.with_accession(db, query.accession, MAX_MATCHES)
    for each in found:
        audit.record_look(node.ledger, request, who, "look-up", each.uid)
    node.desk.warm_up()
    return shapes.Matches(studies=Summary.each(found))


@router.get(REVIEW)
def read_review(request: Request, node: TheNode, who: Viewer, study_id: Id) -> Sheet:
    """Return a study's review with its draft, and change nothing."""
    sheet = _sheet(node, study_id, who.name if who.user_id else None)
    audit.record_look(node.ledger, request, who, "view-review", sheet.study.uid)
    return sheet


@router.post(REVIEW + "/open")
def open_review(
    request: Request,
    node: TheNode,
    reader: Reader,
    who: Viewer,
    study_id: Id,
    body: shapes.Opening = _IF_FREE,
) -> Sheet:
    """Take a study for five minutes unless another reader has it, and fetch what its review needs."""
    with node.ledger.read() as db:
        if review := reviews.live(db, study_id):
            node.desk.record(review.result_id)  # the slow part, so not while the ledger is locked
    with node.ledger.write() as db:
        study, review = study_or_404(db, study_id), reviews.live(db, study_id)
        holder = review.holder_at(db.now) if review else None
        if body.take_over and holder not in (None, reader.name):
            audit.record(db, request, reader.name, "take-over-review", study.uid, f"from {holder}")
        node.desk.open(db, study, reader.name, body.take_over)
    return read_review(request, node, who, study_id)


@router.post(REVIEW + "/close", status_code=204)
def close_review(node: TheNode, reader: Reader, study_id: Id) -> None:
    """Let another reader take a study that this one has open. The work stays."""
    with node.ledger.write() as db:
        review = reviews.live(db, study_or_404(db, study_id).id)
        if review and review.holder == reader.name:
            reviews.let_go(db, review.id)


@router.put(REVIEW)
def save_review(
    request: Request, node: TheNode, reader: Reader, who: Viewer, study_id: Id, body: shapes.Work
) -> shapes.Saved:
    """Save a whole review, and return its draft. On a signed study this begins an amendment."""
    with node.ledger.read() as db:
        study, review = _to_change(db, study_id, reader, body)
    with _answering():
        draft = node.desk.draft(review, body.review)
    audit.record_look(node.ledger, request, who, "change-review", study.uid)  # once, for many keystrokes
    with node.ledger.write() as db:
        _, review = _to_change(db, study_id, reader, body)
        rules.save(db, review, reader.name, body.review)
        return shapes.Saved(revision=reviews.get(db, review.id).revision, draft=draft)


@router.post(REVIEW + "/measure")
def measure(
    request: Request, node: TheNode, reader: Reader, who: Viewer, study_id: Id, body: shapes.ClickOnResult
) -> shapes.Measured:
    """Have a worker outline and measure what lies at a click, however full the queue."""
    with node.ledger.read() as db:
        study = study_or_404(db, study_id)
        review = rules.to_change(db, study, reader.name, body.result_id, revision=None)
    click = Click(**body.model_dump(exclude={"result_id"}))
    with _answering():
        answer, added_id = node.desk.measure(study, review, click)
    audit.record_look(node.ledger, request, who, "change-review", study.uid)
    return shapes.Measured(outcome=answer.outcome, message=answer.message, mark=answer.mark, id=added_id)


@router.post(REVIEW + "/sign")
def sign(request: Request, node: TheNode, reader: Reader, study_id: Id, body: Revision) -> Sheet:
    """Sign this revision of a review. Its verified result then replaces the current one everywhere."""
    with node.ledger.read() as db:
        _, review = _to_change(db, study_id, reader, body)
    with _answering():
        node.desk.require_finished(review)
    with node.ledger.write() as db:
        study, review = _to_change(db, study_id, reader, body)
        node.desk.sign(db, study, review, reader.name, reader.full_name)
        detail = f"as {reader.full_name}, result {body.result_id}, revision {body.revision}"
        audit.record(db, request, reader.name, "sign", study.uid, detail)
    return _sheet(node, study_id, reader.name)


@router.post(REVIEW + "/discard")
def discard(request: Request, node: TheNode, reader: Reader, study_id: Id, body: Revision) -> Sheet:
    """Let the signed result stand, and drop the unsigned amendment or the newer analysis."""
    with node.ledger.write() as db:
        study, review = _to_change(db, study_id, reader, body)
        rules.discard(db, study, review, reader.name)
        audit.record(db, request, reader.name, "discard-review", study.uid, f"result {body.result_id}")
    return _sheet(node, study_id, reader.name)


@router.get(REVIEW + "/slices", response_class=Response)
def read_slices(
    request: Request, node: TheNode, who: Viewer, study_id: Id, wanted: Annotated[shapes.SliceRange, Query()]
) -> Response:
    """Return slices on the grid of the review's outlines, as little-endian int16 HU."""
    with node.ledger.read() as db:
        study = study_or_404(db, study_id)
        stack = node.desk.stack_to_show(db, study, rules.of_result(db, study, wanted.result_id), wanted.scan)
    if wanted.first >= stack.shape[0]:
        raise HTTPException(422, f"first: the scan has {stack.shape[0]} slices")
    voxels = node.desk.slabs.slab(stack, wanted.first, wanted.count)
    audit.record_look(node.ledger, request, who, "view-images", stack.study_uid)
    return Response(as_bytes(voxels), media_type="application/octet-stream")


@router.post(STUDY + "/images/fetch")
def fetch_images(request: Request, node: TheNode, who: Administrator, study_id: Id) -> shapes.Images:
    """Fetch the series of the current result from the PACS, if retention has removed it."""
    with node.ledger.write() as db:
        wanted = _current_series(node, db, study_id)
        node.desk.refetcher.ask(db, wanted)
        audit.record(db, request, who.name, "fetch-images", wanted.study_uid)
    return read_fetch(node, who, study_id)


@router.get(STUDY + "/images/fetch")
def read_fetch(node: TheNode, who: Administrator, study_id: Id) -> shapes.Images:
    """Say whether the series of the current result is at hand, on its way, or not to be had."""
    with node.ledger.read() as db:
        return shapes.Images.of(node.desk.refetcher.availability(db, _current_series(node, db, study_id)))


def _sheet(node: Node, study_id: int, reader: str | None) -> Sheet:
    with node.ledger.read() as db:
        study, review = study_or_404(db, study_id), reviews.live(db, study_id)
        standing, patient = node.desk.standing(db, study), identities.of_source_header(db, study_id)
        signed = (Signature.model_validate_json(s.signature) for s in reviews.issued_signatures(db, study_id))
        sheet = Sheet(
            study=Summary.of(study),
            birth_date=patient.birth_date,
            sex=patient.sex,
            obstacle=standing.obstacle,
            waiting=standing.waiting,
            signatures=shapes.Signed.each(signed),
        )
        if not review:
            return sheet
        holder, work = review.holder_at(db.now), rules.work_of(review)
        of_review = {
            "notice": rules.notice(db, study, review),
            "failure": review.failure,
            "held_by": holder,
            "yours": holder is not None and holder == reader,
            "can_discard": rules.can_discard(db, study, review),
            "result_id": review.result_id,
            "state": review.state,
            "revision": review.revision,
            "scan": standing.scan and shapes.Images.of(standing.scan),
            "prior": standing.prior and shapes.Images.of(standing.prior),
            "review": work,
        }
    with _answering():
        shown = {"geometry": node.desk.geometry(review), "draft": node.desk.draft(review, work)}
    return sheet.model_copy(update=of_review | shown)


def _to_change(db: Transaction, study_id: int, reader: Signer, seen: Revision) -> tuple[Study, StoredReview]:
    study = study_or_404(db, study_id)
    return study, rules.to_change(db, study, reader.name, seen.result_id, seen.revision)


def _current_series(node: Node, db: Transaction, study_id: int) -> WantedSeries:
    study = study_or_404(db, study_id)
    if doubt := doubt_about(db, study):
        raise NotPossible(doubt)
    if wanted := node.desk.current_series(db, study):
        return wanted
    raise NotPossible("This study has no result that comes from an analysis.")


@contextmanager
def _answering() -> Iterator[None]:
    try:
        yield
    except InvalidWork as error:
        raise HTTPException(422, str(error)) from error
    except LaneUnavailable as error:
        raise HTTPException(503, str(error)) from error
