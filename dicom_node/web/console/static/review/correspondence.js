// Finds the same place in the prior, from pairs of places that are known to correspond.

import { add, distance, subtract, times } from "./affine.js";

const NEIGHBOURS = 8;
const NEAREST_MM = 0.01;

/** Each of `pairsMm` is a place now and that place in the prior. The nearer a pair, the more it counts. */
export function inPrior(pointMm, pairsMm) {
  const nearest = pairsMm
    .map(([now, before]) => ({ weight: Math.max(distance(now, pointMm), NEAREST_MM) ** -2, now, before }))
    .sort((a, b) => b.weight - a.weight)
    .slice(0, NEIGHBOURS);
  const total = nearest.reduce((sum, { weight }) => sum + weight, 0);
  return nearest.reduce((sum, each) => add(sum, times(subtract(each.before, each.now), each.weight / total)), pointMm);
}
