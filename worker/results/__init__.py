"""Findings as a radiologist receives them: DICOM objects, pictures, a web page and JSON."""
