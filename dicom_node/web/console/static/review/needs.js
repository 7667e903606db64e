// Which slices the reader needs, in the order of need.

const SHOWN_MM = 50; // above and below the cursor, in a close-up

function* around(scan, pointMm, reachMm) {
  const [middle] = scan.voxelAt(pointMm);
  const reach = Math.min(reachMm / scan.lattice.stepMm[2], Math.abs(middle) + scan.shape[0]);
  for (let away = 0; away <= reach; away++) yield* [middle + away, middle - away].map((slice) => ({ scan, slice }));
}

/**
 * First the slice at the cursor, alone, so that something shows at once. Then each mark's own, so that the next
 * key finds it there; then what the panes show; and then the rest, outwards from the cursor.
 */
export function* neededSlices(viewer, pairsMm, placesMm, isReady) {
  const scans = [viewer.current, viewer.showsPrior && viewer.prior].filter((scan) => scan && isReady(scan));
  const marksIn = (scan) => (scan === viewer.current ? placesMm : pairsMm.map(([, before]) => before));
  for (const scan of scans) yield { scan, slice: scan.voxelAt(viewer.cursorIn(scan))[0], alone: true };
  for (const scan of scans) for (const place of marksIn(scan)) yield { scan, slice: scan.voxelAt(place)[0], alone: true };
  for (const reachMm of [SHOWN_MM, Infinity]) for (const scan of scans) yield* around(scan, viewer.cursorIn(scan), reachMm);
}
