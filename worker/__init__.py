"""The stateless half of Pulmonode: images in, result objects out."""

__version__ = "0.1.0"
