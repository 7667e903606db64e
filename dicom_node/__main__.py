"""Lets `python -m dicom_node` run the `pulmonode` command."""

from dicom_node.cli import app

app(prog_name="pulmonode")
