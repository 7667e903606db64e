"""The DICOMweb services: QIDO-RS, WADO-RS and STOW-RS."""
