"""Moved to `dicom_node.dicom.refusal`."""

from dicom_node.dicom.refusal import Refusal, StoreStatus

__all__ = ["Refusal", "StoreStatus"]
