// One CT in the browser: its slices as they arrive, and the upright lattice along which it is shown.

import { apply, bounds, clamp, column, compose, cross, dot, fromColumns, invert, length, times } from "./affine.js";

/** The lattice's axes that run across, down and through each plane, and the letters left, top, right, bottom. */
export const PLANES = {
  axial: { across: 0, down: 1, through: 2, letters: "RALP" },
  coronal: { across: 0, down: 2, through: 1, letters: "RHLF" },
  sagittal: { across: 1, down: 2, through: 0, letters: "AHPF" },
};

/**
 * The lattice's axes run to the patient's left, back and feet, however the patient lay. They are square to the
 * acquired slices and have their spacing, so an axial section is one image, pixel for pixel, and the shear of a
 * tilted gantry is undone in the other two.
 */
function uprightLattice(affine, shape) {
  const [slice, row, col, origin] = [0, 1, 2, 3].map((index) => column(affine, index));
  const sideways = (step) => Math.abs(step[0]) / length(step);
  const [across, down] = sideways(col) >= sideways(row) ? [col, row] : [row, col];
  const normal = cross(across, down);
  const through = times(normal, dot(normal, slice) / dot(normal, normal));
  const steps = [
    times(across, Math.sign(across[0])),
    times(down, Math.sign(down[1])),
    times(through, -Math.sign(through[2])),
  ];
  const atFirstVoxel = fromColumns(...steps, origin);
  const [low, high] = bounds(compose(affine, invert(atFirstVoxel)), shape).map((end) => end.map(Math.round));
  const toMm = fromColumns(...steps, apply(atFirstVoxel, low));
  return { toMm, fromMm: invert(toMm), size: high.map((end, axis) => end - low[axis] + 1), stepMm: steps.map(length) };
}

export class Scan {
  /** `name` is "current" or "prior", and `grid` is what the node says of its geometry. */
  constructor(name, grid) {
    this.name = name;
    this.grid = grid;
    this.shape = grid.shape;
    this.fromMm = invert(grid.affine);
    this.lattice = uprightLattice(grid.affine, grid.shape);
    this.blank = new Set(grid.blank);
    this.slices = Array.from({ length: grid.shape[0] }, () => null);
  }

  /** Takes slices in HU, from the one at `first`. */
  store(first, pixels) {
    const size = this.shape[1] * this.shape[2];
    for (let n = 0; n < pixels.length / size; n++) this.slices[first + n] = pixels.subarray(n * size, (n + 1) * size);
  }

  /** Whether a slice has yet to come. One that only fills a gap is never shown, since nothing in it is real. */
  awaits(slice) {
    return this.slices[slice] === null && !this.blank.has(slice);
  }

  /** The nearest voxel, as slice, row and column. It may lie outside the scan. */
  voxelAt(pointMm) {
    return apply(this.fromMm, pointMm).map(Math.round);
  }

  /** The slice that an axial section of the lattice shows. */
  sliceAt(level) {
    return this.voxelAt(apply(this.lattice.toMm, [0, 0, level]))[0];
  }

  /** The attenuation at a place, or undefined where there is no image. */
  huAt(pointMm) {
    const [slice, row, col] = this.voxelAt(pointMm);
    const [, rows, columns] = this.shape;
    return row >= 0 && row < rows && col >= 0 && col < columns ? this.slices[slice]?.[row * columns + col] : undefined;
  }

  /** The nearest place that lies within the lattice. */
  confine(pointMm) {
    const { toMm, fromMm, size } = this.lattice;
    return apply(toMm, apply(fromMm, pointMm).map((index, axis) => clamp(index, 0, size[axis] - 1)));
  }

  get middleMm() {
    return apply(this.lattice.toMm, this.lattice.size.map((size) => (size - 1) / 2));
  }
}
