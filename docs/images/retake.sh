#!/usr/bin/env bash
# Takes the pictures of the results again. Needs PULMONODE_DATA and PULMONODE_OHIF, as the tests do.
set -euo pipefail
cd "$(dirname "$0")/../.."
out=$(mktemp -d)
trap 'rm -r "$out"' EXIT

# The review's test takes a picture of OHIF too, so it goes first.
SCREENSHOTS="$out" python -m pytest -q tests/dicom_node/web/console/test_review.py -k each_kind
PULMONODE_SCREENSHOT="$out/ohif.png" python -m pytest -q tests/worker/results/test_viewer.py -k lists_and_draws
python -m pytest -q tests/worker/priors/test_comparison.py -k each_kind --basetemp "$out/pair"
pulmonode analyze "$PULMONODE_DATA/scans/LIDC-IDRI-0003" --out "$out"
python - "$out" <<'END'
import sys
from pathlib import Path

import pydicom
from PIL import Image

out = Path(sys.argv[1])
pictures = {name: Image.open(out / f"{name}.png").convert("RGB") for name in ("ohif", "review")}
for name, pages in ("summary", "*/sc-1.dcm"), ("nodule", "*/sc-2.dcm"), ("then-and-now", "pair/*/out/*/sc-2.dcm"):
    path = max(out.glob(pages), key=lambda each: each.stat().st_mtime)
    pictures[name] = Image.fromarray(pydicom.dcmread(path).pixel_array).resize((960, 960), Image.LANCZOS)
for name, picture in pictures.items():
    picture.save(f"docs/images/{name}.jpg", quality=82, subsampling=0, optimize=True)
END
