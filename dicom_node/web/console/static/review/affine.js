// Points of three numbers, and affine maps of three rows of four.

export const add = (a, b) => a.map((x, axis) => x + b[axis]);
export const subtract = (a, b) => a.map((x, axis) => x - b[axis]);
export const times = (a, factor) => a.map((x) => x * factor);
export const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
export const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
export const length = (a) => Math.hypot(...a);
export const distance = (a, b) => length(subtract(a, b));
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export const column = (map, index) => [map[0][index], map[1][index], map[2][index]];
export const fromColumns = (...columns) => [0, 1, 2].map((row) => columns.map((each) => each[row]));
export const apply = (map, point) => [0, 1, 2].map((row) => dot(map[row], point) + map[row][3]);

/** The map that applies `first` and then `second`. */
export function compose(first, second) {
  const steps = [0, 1, 2].map((axis) => [0, 1, 2].map((row) => dot(second[row], column(first, axis))));
  return fromColumns(...steps, apply(second, column(first, 3)));
}

export function invert(map) {
  const [a, b, c, origin] = [0, 1, 2, 3].map((index) => column(map, index));
  const rows = [cross(b, c), cross(c, a), cross(a, b)].map((row) => times(row, 1 / dot(a, cross(b, c))));
  return rows.map((row) => [...row, -dot(row, origin)]);
}

/** The lowest and highest coordinates that a map gives to an array's voxels, each widened by `margin`. */
export function bounds(map, shape, margin = 0) {
  const corners = [0, 1, 2, 3, 4, 5, 6, 7].map((bits) =>
    apply(map, shape.map((size, axis) => (bits & (1 << axis) ? size - 1 + margin : -margin))),
  );
  return [Math.min, Math.max].map((end) => [0, 1, 2].map((axis) => end(...corners.map((each) => each[axis]))));
}
