"""DICOM associations, and the DIMSE and DICOMweb clients."""
