"""dicom/hooks.py relies on code inside pynetdicom. These tests fail when that code changes.

They also hold the reader whose reads and seeks worker/protocol/dicom_file.py counts.
Then read the library's change against the hook, run the tests of dicom/ and receive/, and enter its digest.
"""

import hashlib
import inspect
import pkgutil
import re

import pytest

from tests.peers import ROOT

RELIED_ON = {
    "pynetdicom.acse:ACSE.send_reject": "700998293bbc",
    "pynetdicom.association:Association.run_reactor": "ed8bbbe3b3d6",
    "pynetdicom.association:Association._run_reactor": "f28838c5559e",
    "pynetdicom.association:Association.kill": "8f9713666a7f",
    "pynetdicom.dimse:DIMSEServiceProvider": "3bb7d2ea2215",
    "pynetdicom.dimse_messages:DIMSEMessage": "9488c644a86f",
    "pynetdicom.dul:DULServiceProvider": "c0a5c6a4618e",
    "pynetdicom.transport:AssociationSocket": "4f95b1dce606",
    "pynetdicom.transport:RequestHandler": "e2184a069d1f",
    "pynetdicom.transport:AssociationServer": "43a9a62b2c40",
    "pynetdicom.transport:ThreadedAssociationServer": "dbf94911169a",
    "pydicom.filereader:data_element_generator": "cf5cdd64dcf5",
    "pydicom.filereader:read_dataset": "12a694baec95",
    "pydicom.filereader:read_sequence_item": "7ec24b7ad0ea",
}


@pytest.mark.parametrize("name", RELIED_ON)
def test_the_library_code_under_a_hook_is_unchanged(name):
    source = inspect.getsource(pkgutil.resolve_name(name))
    assert hashlib.sha256(source.encode()).hexdigest()[:12] == RELIED_ON[name]


def test_no_other_module_reaches_into_the_libraries():
    internals = re.compile(
        r"\.(dul|dimse|acse)\.|\bmsg_queue\b|dicom\S* import .*\b_|\((\w+\.)?Dataset\):|\._dict\b"
    )
    sources = [path for package in ("dicom_node", "worker") for path in (ROOT / package).rglob("*.py")]
    assert [path.name for path in sources if internals.search(path.read_text())] == ["hooks.py"]
