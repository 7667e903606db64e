// Cuts a plane, or the maximum of a slab, out of a scan or an outline.

import { apply, bounds, column, compose, invert } from "./affine.js";

export const [LOWEST_HU, HIGHEST_HU] = [-1024, 3071];

/**
 * Raises each of `pixels` to the highest value that `source` has behind it. `box` is the part of the lattice to
 * look at: `left`, `top`, `width` and `height` in the plane, and the levels from `near` to `far` through it.
 */
function project(source, lattice, plane, { left, top, width, height, near, far }, pixels) {
  const toVoxel = compose(lattice.toMm, source.fromMm);
  const [sliceStep, rowStep, columnStep] = column(toVoxel, plane.across);
  const { slices, shape } = source;
  const [count, rows, columns] = shape;
  const start = [];
  start[plane.across] = left;
  for (let y = 0; y < height; y++) {
    start[plane.down] = top + y;
    for (let level = near; level <= far; level++) {
      start[plane.through] = level;
      let [s, r, c] = apply(toVoxel, start).map((index) => index + 0.5); // so that truncating finds the nearest
      for (let n = y * width, end = n + width; n < end; n++, s += sliceStep, r += rowStep, c += columnStep) {
        if (s < 0 || r < 0 || c < 0 || s >= count || r >= rows || c >= columns) continue;
        const slice = slices[s | 0];
        if (slice === null) continue;
        const value = slice[(r | 0) * columns + (c | 0)];
        if (value > pixels[n]) pixels[n] = value > HIGHEST_HU ? HIGHEST_HU : value;
      }
    }
  }
  return pixels;
}

/** The HU within a box of a scan's lattice. Where there is no image, they are those of air. */
export function section(scan, plane, box) {
  return project(scan, scan.lattice, plane, box, new Int16Array(box.width * box.height).fill(LOWEST_HU));
}

const unpacked = new WeakMap();

function unpack(mask) {
  if (!unpacked.has(mask)) {
    const bytes = atob(mask.bits);
    const size = mask.shape[1] * mask.shape[2];
    const voxels = new Int16Array(mask.shape[0] * size); // as a scan's are, which keeps `project` fast
    for (let n = 0; n < voxels.length; n++) voxels[n] = (bytes.charCodeAt(n >> 3) >> (7 - (n & 7))) & 1;
    const slices = Array.from({ length: mask.shape[0] }, (_, n) => voxels.subarray(n * size, (n + 1) * size));
    unpacked.set(mask, { shape: mask.shape, fromMm: invert(mask.affine), slices });
  }
  return unpacked.get(mask);
}

/**
 * Where a mask lies within a box of the lattice, or null if nowhere. Gives the part of the box that holds it,
 * with `has(x, y)` for the pixels of the plane.
 */
export function footprint(mask, lattice, plane, box) {
  const [low, high] = bounds(compose(mask.affine, lattice.fromMm), mask.shape, 0.5);
  const range = (axis, first, last) => [Math.max(Math.floor(low[axis]), first), Math.min(Math.ceil(high[axis]), last)];
  const [left, right] = range(plane.across, box.left, box.left + box.width - 1);
  const [top, bottom] = range(plane.down, box.top, box.top + box.height - 1);
  const [near, far] = range(plane.through, box.near, box.far);
  if (left > right || top > bottom || near > far) return null;
  const part = { left, top, width: right - left + 1, height: bottom - top + 1, near, far };
  const inside = project(unpack(mask), lattice, plane, part, new Int16Array(part.width * part.height));
  const has = (x, y) =>
    x >= left && x <= right && y >= top && y <= bottom && inside[(y - top) * part.width + x - left] > 0;
  return inside.includes(1) ? { ...part, has } : null;
}
