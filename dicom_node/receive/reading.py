"""Moved to `dicom_node.dicom.reading`."""

from dicom_node.dicom.reading import Reading, read

__all__ = ["Reading", "read"]
