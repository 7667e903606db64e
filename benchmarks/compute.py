"""CPU time and memory for one scan, beside MONAI's RetinaNet on the same cores. Needs `torch` and `monai`.

python -m benchmarks.compute FOLDER

RetinaNet is the architecture of MONAI's lung-nodule bundle with random weights. Its networks alone are timed,
on one block, and scaled to the whole scan at its own spacing, without the overlap of its sliding window.
"""

import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
from io import BytesIO
from pathlib import Path

import numpy as np

from worker.intake.files import find_studies
from worker.intake.selection import select_series
from worker.pipeline import analyse
from worker.protocol.options import Options
from worker.results.build import build_result_objects
from worker.runtime import process_tuning

RETINANET_SPACING_MM = (0.703125, 0.703125, 1.25)
BLOCK = (192, 192, 80)  # the bundle's training patch
RUNS = 5


def warm_worker(folder: Path) -> tuple[float, float]:
    """Time one analysis, from files to encoded results. Return CPU seconds and the scan's cubic mm."""
    started = time.process_time()
    (study,) = find_studies(folder).studies
    analysis = analyse(select_series(study.headers).stacks, study.fetch, Options())
    assert analysis.scan and analysis.source
    for result in build_result_objects(analysis.findings, analysis.scan, analysis.source, analysis.lungs):
        result.save_as(BytesIO(), enforce_file_format=True)
    volume = analysis.scan.volume
    gc.collect()
    return time.process_time() - started, volume.voxels.size * volume.voxel_volume_mm3


def command(folder: Path, *options: object) -> tuple[float, float, float]:
    """Run `pulmonode analyze`. Return its CPU seconds, wall seconds and peak MB."""
    # Started by a small process, because a child's peak memory begins at its parent's.
    launcher = (
        "import resource, subprocess, sys\n"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)\n"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN)\n"
        "print(used.ru_utime + used.ru_stime, used.ru_maxrss)"
    )
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        analyze = [sys.executable, "-m", "dicom_node", "analyze", folder, "--out", out, *map(str, options)]
        cpu_seconds, peak_kib = subprocess.check_output([sys.executable, "-c", launcher, *analyze]).split()
        return float(cpu_seconds), time.perf_counter() - started, int(peak_kib) * 1024 / 1e6


def retinanet(scan_mm3: float) -> tuple[float, int]:
    """Time RetinaNet. Return its CPU seconds for a scan, and its number of parameters."""
    import torch
    from monai.apps.detection.networks.retinanet_network import (
        RetinaNetClassificationHead,
        RetinaNetRegressionHead,
    )
    from monai.networks.blocks.feature_pyramid_network import FeaturePyramidNetwork, LastLevelMaxPool
    from monai.networks.nets import resnet50

    torch.set_num_threads(len(os.sched_getaffinity(0)))
    resnet = resnet50(spatial_dims=3, n_input_channels=1, conv1_t_stride=(2, 2, 1), conv1_t_size=(7, 7, 7))
    first = torch.nn.Sequential(resnet.conv1, resnet.bn1, resnet.act, resnet.maxpool, resnet.layer1)
    pyramid = FeaturePyramidNetwork(3, [256, 512], 256, LastLevelMaxPool(3))
    heads = [RetinaNetClassificationHead(256, 3, 1, 3), RetinaNetRegressionHead(256, 3, 3)]
    parts = torch.nn.ModuleList([first, resnet.layer2, pyramid, *heads]).eval()

    def seconds(shape: tuple[int, ...]) -> float:
        started = time.process_time()
        with torch.no_grad():
            fine = first(torch.randn(1, 1, *shape))
            levels = list(pyramid({"0": fine, "1": resnet.layer2(fine)}).values())
            for head in heads:
                head(levels)
        return time.process_time() - started

    seconds((32, 32, 16))
    blocks = scan_mm3 / np.prod(RETINANET_SPACING_MM) / np.prod(BLOCK)
    return statistics.median(seconds(BLOCK) for _ in range(RUNS)) * blocks, sum(
        p.numel() for p in parts.parameters()
    )


def main(folder: Path) -> None:
    """Print both systems' times and their ratio."""
    process_tuning.defer_garbage_collection()
    gc.freeze()
    _, scan_mm3 = warm_worker(folder)
    warm = statistics.median(warm_worker(folder)[0] for _ in range(RUNS))
    cpu, wall, peak_mb = np.median([command(folder) for _ in range(RUNS)], axis=0)
    peer, parameters = retinanet(scan_mm3)
    print(f"RetinaNet, {parameters / 1e6:.0f} M parameters: {peer:.0f} CPU s")
    print(f"warm worker: {warm:.1f} CPU s, 1/{peer / warm:.0f} of RetinaNet")
    print(
        f"pulmonode analyze: {cpu:.1f} CPU s, 1/{peer / cpu:.0f} of RetinaNet; {wall:.1f} s; {peak_mb:.0f} MB"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
