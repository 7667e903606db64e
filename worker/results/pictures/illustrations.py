"""The pictures of one result, which the summary's pages and the web page both show."""

from worker.cad.anatomy.lungs import Lungs
from worker.cad.nodule import Nodule
from worker.intake.scan import Scan
from worker.results.findings import Findings
from worker.results.pictures.overview import overview
from worker.results.pictures.prior_pairs import then_and_now
from worker.results.pictures.sections import Plane, close_up, field_for, whole_slice
from worker.results.pictures.summary import VIEW_SIZE, Illustrations, Views, overview_size
from worker.results.pictures.surface import surface_view
from worker.results.text import wording


def illustrate(findings: Findings, scan: Scan, lungs: Lungs) -> Illustrations:
    """Draw the overview, each nodule's views, and the pairs with the prior."""
    pictured = findings.nodules[: wording.PICTURED]
    lungs_picture = overview(scan, lungs, pictured, overview_size(findings))
    views = {nodule.number: _views(scan, nodule) for nodule in pictured}
    return Illustrations(scan, lungs_picture, views, then_and_now(findings, scan))


def _views(scan: Scan, nodule: Nodule) -> Views:
    field_mm, ink = field_for(scan.volume, nodule), wording.colour(nodule.number)
    axial, coronal, sagittal = (
        close_up(scan.volume, nodule, plane, VIEW_SIZE, field_mm, ink, plane.name.title()) for plane in Plane
    )
    caption = f"Image {wording.image(nodule, scan)}"
    return Views(
        axial,
        coronal,
        sagittal,
        whole_slice(scan.volume, nodule, caption, VIEW_SIZE),
        surface_view(scan.volume, nodule, VIEW_SIZE),
    )
