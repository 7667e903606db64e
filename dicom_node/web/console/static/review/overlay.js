// What is drawn over a pane's image: outlines, axes, the cursor, the ruler, and where images are missing.

import { distance } from "./affine.js";
import { footprint } from "./section.js";

const COLOURS = { undecided: "#ffc13b", accepted: "#58d68d", rejected: "#ff8b8f", prior: "#c3a0f5" };
const [CURSOR, AXES, NO_IMAGE, LOADING] = ["#7dbeff", "#5fe0f0", "#4a2a12", "#141c2a"];
const SCALE_BARS_MM = [100, 50, 20, 10, 5, 2, 1];
const CURSOR_GAP_MM = 10;
const SHORTEST_AXIS_PX = 24; // a shorter one would only hide its nodule

function stroke(context, colour, lines, width = 1) {
  context.beginPath();
  for (const [from, to] of lines) {
    context.moveTo(...from);
    context.lineTo(...to);
  }
  Object.assign(context, { strokeStyle: colour, lineWidth: width * devicePixelRatio, lineCap: "square" }).stroke();
}

function write(context, colour, text, x, y) {
  Object.assign(context, { strokeStyle: "#000", lineWidth: 3 * devicePixelRatio, lineJoin: "round", fillStyle: colour });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
}

/** The edges between the pixels inside a footprint and those outside it. */
function edges(pane, { left, top, width, height, has }) {
  const lines = [];
  const corner = (x, y) => pane.latticeToCanvas(x - 0.5, y - 0.5);
  for (let y = top; y <= top + height; y++) {
    for (let x = left; x <= left + width; x++) {
      if (has(x, y) !== has(x - 1, y)) lines.push([corner(x, y), corner(x, y + 1)]);
      if (has(x, y) !== has(x, y - 1)) lines.push([corner(x, y), corner(x + 1, y)]);
    }
  }
  return lines;
}

const isLegible = (pane, endsMm) => distance(...endsMm) * pane.pixelsPerMm >= SHORTEST_AXIS_PX;

/** Draws each of `outlines` that the pane cuts. Gives those, each with its `footprint`. */
export function drawOutlines(pane, outlines) {
  const cut = outlines
    .map((each) => ({ ...each, footprint: footprint(each.mask, pane.scan.lattice, pane.plane, pane.box) }))
    .filter((each) => each.footprint);
  for (const { footprint: shape, kind, id, axesMm, selected } of cut) {
    const lines = edges(pane, shape);
    stroke(pane.context, COLOURS[kind], lines, selected ? 1.5 : 1);
    const [x, y] = lines.flat().reduce((best, each) => (each[0] - each[1] > best[0] - best[1] ? each : best));
    write(pane.context, COLOURS[kind], id, x + 5 * devicePixelRatio, y - 5 * devicePixelRatio);
    if (selected && pane.planeName === "axial") {
      const axes = axesMm.filter((ends) => isLegible(pane, ends) && ends.every((end) => pane.cuts(end)));
      stroke(pane.context, AXES, axes.map((ends) => ends.map((end) => pane.toCanvas(end))));
    }
  }
  return cut;
}

/** Four ticks that point at the cursor, and leave what lies there uncovered. */
export function drawCursor(pane, cursorMm, radiusMm) {
  const [x, y] = pane.toCanvas(cursorMm);
  const gap = Math.max(CURSOR_GAP_MM, radiusMm + 5) * pane.pixelsPerMm;
  const end = gap + 12 * devicePixelRatio;
  const ticks = [[1, 0], [-1, 0], [0, 1], [0, -1]].map(([dx, dy]) => [gap, end].map((r) => [x + dx * r, y + dy * r]));
  stroke(pane.context, CURSOR, ticks, 1.5);
}

export function drawRuler(pane, endsMm) {
  const ends = endsMm.map((end) => pane.toCanvas(end));
  stroke(pane.context, "#fff04d", [ends]);
  write(pane.context, "#fff04d", `${distance(...endsMm).toFixed(1)} mm`, ends[1][0] + 10, ends[1][1] - 10);
}

export function drawScaleBar({ context, canvas, pixelsPerMm }) {
  const mm = SCALE_BARS_MM.find((each) => each * pixelsPerMm < canvas.width / 6) ?? 1;
  const [right, y] = [canvas.width - 10 * devicePixelRatio, canvas.height - 10 * devicePixelRatio];
  stroke(context, "#c7cfdb", [[[right - mm * pixelsPerMm, y], [right, y]]]);
  context.textAlign = "right";
  write(context, "#c7cfdb", `${mm} mm`, right, y - 5 * devicePixelRatio);
  context.textAlign = "left";
}

/** Tints the rows of a coronal or sagittal pane for which there is no slice, lest they pass for air. */
export function drawMissing(pane) {
  for (const level of pane.planeName === "axial" ? [] : pane.levels) {
    const slice = pane.scan.sliceAt(level);
    if (pane.scan.slices[slice]) continue;
    const [top, bottom] = [-0.5, 0.5].map((edge) => Math.round(pane.latticeToCanvas(0, level + edge)[1]));
    pane.context.fillStyle = pane.scan.blank.has(slice) ? NO_IMAGE : LOADING;
    pane.context.fillRect(0, top, pane.canvas.width, bottom - top);
    const endsGap = pane.scan.blank.has(slice) && !pane.scan.blank.has(pane.scan.sliceAt(level + 1));
    if (endsGap) write(pane.context, COLOURS.undecided, "No images here", 30 * devicePixelRatio, bottom - 4);
  }
}
