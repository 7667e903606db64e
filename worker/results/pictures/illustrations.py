"""The pictures of one result, which the summary's pages and the web page both show."""

from functools import partial

from worker.cad.anatomy.lungs import Lungs
from worker.cad.nodule import Nodule, Opacity
from worker.intake.scan import Scan
from worker.results.findings import Findings
from worker.results.omissions import Omissions
from worker.results.pictures.overview import overview
from worker.results.pictures.page import VIEW_SIZE, Illustrations, Views
from worker.results.pictures.prior_pairs import then_and_now
from worker.results.pictures.sections import Plane
from worker.results.pictures.summary import overview_size
from worker.results.pictures.surface import surface_view
from worker.results.pictures.views import close_up, field_for, opacity_view, whole_slice
from worker.results.placement import LUNG_WINDOW_HU, SOFT_TISSUE_WINDOW_HU
from worker.results.text import lesions


def illustrate(findings: Findings, scan: Scan, lungs: Lungs) -> Illustrations | None:
    """Draw the overview, each lesion's views, and the pairs with the prior. None if that fails."""
    return Omissions().attempt("The pictures", _draw, findings, scan, lungs)


def _draw(findings: Findings, scan: Scan, lungs: Lungs) -> Illustrations:
    views: dict[int | str, Views] = {
        each.number: _nodule_views(scan, each) for each in findings.pictured_nodules
    }
    for letter, opacity in findings.pictured_opacities.items():
        views[letter] = _opacity_views(scan, opacity)
    return Illustrations(
        overview(scan, lungs, findings, overview_size(findings)), views, then_and_now(findings, scan)
    )


def _nodule_views(scan: Scan, nodule: Nodule) -> Views:
    volume, image = scan.volume, f"Image {lesions.image(nodule, scan)}"
    view = partial(
        close_up,
        volume,
        nodule,
        size=VIEW_SIZE,
        field_mm=field_for(volume, nodule),
        ink=lesions.colour(nodule.number),
    )
    views = {plane.name.lower(): view(plane, caption=plane.name.title()) for plane in Plane}
    if not nodule.is_mass:
        return views | {
            "whole slice": whole_slice(volume, nodule, image, VIEW_SIZE),
            "surface": surface_view(volume, nodule, VIEW_SIZE),
        }
    return views | {
        "axial, soft tissue": view(Plane.AXIAL, caption="Soft tissue", window_hu=SOFT_TISSUE_WINDOW_HU),
        "whole slice, soft tissue": whole_slice(volume, nodule, image, VIEW_SIZE, SOFT_TISSUE_WINDOW_HU),
    }


def _opacity_views(scan: Scan, opacity: Opacity) -> Views:
    view = partial(opacity_view, scan.volume, opacity, VIEW_SIZE)
    return {
        "axial": view(Plane.AXIAL, f"Image {lesions.image(opacity, scan)}", LUNG_WINDOW_HU),
        "coronal": view(Plane.CORONAL, "Coronal", LUNG_WINDOW_HU),
        "sagittal": view(Plane.SAGITTAL, "Sagittal", LUNG_WINDOW_HU),
        "axial, soft tissue": view(Plane.AXIAL, "Soft tissue", SOFT_TISSUE_WINDOW_HU),
        "coronal, soft tissue": view(Plane.CORONAL, "Soft tissue", SOFT_TISSUE_WINDOW_HU),
    }
