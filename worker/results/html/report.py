"""One self-contained web page: the summary's words and pictures, and a 3D view to turn."""

import io
from base64 import b64encode

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image
from pydicom import Dataset

from worker.cad.anatomy.lungs import Lungs
from worker.intake.scan import Scan
from worker.protocol.findings import AnalysisStatus
from worker.results.findings import Findings
from worker.results.html.meshes import scene
from worker.results.omissions import Omissions
from worker.results.pictures.illustrations import illustrate
from worker.results.pictures.overview import marked_nodules
from worker.results.pictures.page import Illustrations
from worker.results.subject import patient
from worker.results.text import lesions, statements, table, wording
from worker.results.text.report_text import report_text


def report_html(
    findings: Findings,
    scan: Scan | None,
    source: Dataset,
    lungs: Lungs | None,
    pictures: Illustrations | None = None,
) -> str:
    """Write the web page of a result. A caller that has called `illustrate` can pass the `pictures`."""
    omissions, meshes, text = Omissions(), None, None
    if scan and lungs and findings.status is not AnalysisStatus.NOT_ANALYSED:
        pictures = pictures or illustrate(findings, scan, lungs)
        meshes = omissions.attempt("The 3D view", scene, scan.volume, lungs, marked_nodules(findings))
        text = report_text(findings, scan)
    pages = Environment(loader=PackageLoader(__package__, "page"), autoescape=True, undefined=StrictUndefined)
    pages.filters["jpeg"] = _jpeg
    return pages.get_template("report.html").render(
        findings=omissions.noted(findings),
        patient=patient(source),
        scan=scan,
        pictures=pictures,
        scene=meshes,
        report_text=text,
        lesions=lesions,
        statements=statements,
        table=table,
        wording=wording,
    )


def _jpeg(picture: Image.Image) -> str:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=92, subsampling=0)
    return "data:image/jpeg;base64," + b64encode(file.getvalue()).decode()
