"""How much is taken on. Each limit lies well above real use and is checked before any pixel is decoded."""

MAX_FRAMES = 5000  # in one object or one stack: 2 m at 0.4 mm
MAX_MATRIX = 2048  # rows or columns
MAX_VOXELS = 2**30  # 2 GiB of int16: 4,096 slices of 512 x 512, or 1,024 of 1024 x 1024
MAX_FIELD_OF_VIEW_MM = 1000.0  # the widest bores reconstruct 850 mm
MAX_LENGTH_MM = 2500.0  # head to toe
