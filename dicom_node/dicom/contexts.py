"""What the node accepts, over both protocols."""

from pydicom import uid
from pynetdicom import AllStoragePresentationContexts, build_context
from pynetdicom.presentation import PresentationContext
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from worker.intake.syntaxes import DECODABLE

# Every storage class, so that a dose report or an MR in a routed study does not fail the whole transfer.
STORAGE_CLASSES = tuple(str(context.abstract_syntax) for context in AllStoragePresentationContexts)
SYNTAXES = DECODABLE
ECHO_SYNTAXES = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)


def supported(proposed: set[str]) -> list[PresentationContext]:
    """Return our presentation contexts for the SOP classes that a caller proposes."""
    offered = [build_context(each, list(SYNTAXES)) for each in STORAGE_CLASSES if each in proposed]
    return [build_context(Verification, list(ECHO_SYNTAXES)), *offered]
