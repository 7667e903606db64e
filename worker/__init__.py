"""The stateless half of Pulmonode: images in, result objects out."""

import os

__version__ = "0.2.0"

# ONNX Runtime reads this as it loads. Without it, it queues usage events for its maker in the user's home.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
