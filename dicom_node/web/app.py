"""The web application."""

import asyncio

from fastapi import FastAPI
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from dicom_node.admin.looks import Looks
from dicom_node.node import Node
from dicom_node.web import bodies, errors, headers, monitoring, worker_routes
from dicom_node.web.api import accounts, downloads, quality, review, session, studies, system, uploads
from dicom_node.web.auth import access, credentials, sign_on
from dicom_node.web.console import access_pages, pages, quality_page, render, review_pages
from dicom_node.web.dicomweb import qido, stow, wado
from worker import __version__


def create_app(node: Node) -> FastAPI:
    """Build the web application of a node: DICOMweb, the API, the console and the workers' routes."""
    app = FastAPI(
        title="Pulmonode",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        openapi_url=None,
        # A search names patients in its URL, which no agent that watches the machine may export.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.node = node
    app.state.authenticators = [
        access.by_settings(node),
        credentials.by_token(node),
        credentials.by_command_line(node),
        access.by_lease(node),
        credentials.by_session(node),
    ]
    app.state.uploads = []  # the caller of each that is under way
    app.state.passwords = asyncio.Lock()
    app.state.looks = Looks()
    app.state.sign_ons = sign_on.places()
    app.add_middleware(bodies.BodyLimit)
    app.add_middleware(headers.SafeHeaders)
    app.add_middleware(
        ProxyHeadersMiddleware, trusted_hosts=[str(each) for each in node.settings.web.proxies]
    )
    console = pages, quality_page, access_pages, review_pages
    for routes in (stow, qido, wado, worker_routes, monitoring, *console, sign_on):
        app.include_router(routes.router)
    for routes in (system, quality, studies, review, uploads, downloads, session, accounts):
        app.include_router(routes.router, prefix="/api")
    for path, files in render.MOUNTS.items():
        app.mount(path, files)
    render.load_templates()
    errors.handle_errors(app)
    return app
