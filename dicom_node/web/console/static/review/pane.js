// One plane of one scan on a canvas. Cornerstone3D's CPU renderer applies the window, the zoom and the pan.

import canvasToPixel from "../cornerstone3d/cpuFallback/rendering/canvasToPixel.js";
import getTransform from "../cornerstone3d/cpuFallback/rendering/getTransform.js";
import { renderGrayscaleImage } from "../cornerstone3d/cpuFallback/rendering/renderGrayscaleImage.js";
import { setCanvasCreator } from "../cornerstone3d/getOrCreateCanvas.js";
import { apply, clamp } from "./affine.js";
import { PLANES } from "./scan.js";
import { HIGHEST_HU, LOWEST_HU, section } from "./section.js";

// A canvas of this kind is drawn by the CPU, which a virtual desktop does far faster than it imitates a GPU.
const IN_SOFTWARE = { willReadFrequently: true };

setCanvasCreator(() => document.createElement("canvas").getContext("2d", IN_SOFTWARE).canvas);

export class Pane {
  #enabled; // all that Cornerstone3D knows of the pane
  #pixels;

  constructor(element, scan, planeName) {
    Object.assign(this, { element, scan, planeName, plane: PLANES[planeName] });
    this.canvas = element.querySelector("canvas");
    this.context = this.canvas.getContext("2d", { ...IN_SOFTWARE, alpha: false });
    const voxelManager = { getScalarData: () => this.#pixels };
    const image = { minPixelValue: LOWEST_HU, maxPixelValue: HIGHEST_HU, isPreScaled: true, voxelManager };
    this.#enabled = { canvas: this.canvas, image, renderingTools: {} };
  }

  /** Gives the canvas a pixel for each of the screen's. */
  resize() {
    const { left, top, right, bottom } = this.element.getBoundingClientRect();
    const snapped = (edge) => Math.round(edge * devicePixelRatio);
    this.canvas.width = snapped(right) - snapped(left);
    this.canvas.height = snapped(bottom) - snapped(top);
    this.context.font = `600 ${13 * devicePixelRatio}px "Noto Sans", sans-serif`;
  }

  /** The length of the canvas's shorter side, in mm, at which the whole plane just fits. */
  get wholeFieldMm() {
    const { size, stepMm } = this.scan.lattice;
    const { across, down } = this.plane;
    const { width, height } = this.canvas;
    const mmPerPixel = Math.max((size[across] * stepMm[across]) / width, (size[down] * stepMm[down]) / height);
    return mmPerPixel * Math.min(width, height);
  }

  /** Draws the plane through `cursorMm`, with `centreMm` in the middle of a field of `fieldMm`. */
  draw({ cursorMm, centreMm, fieldMm, voi, slabMm }) {
    const { fromMm, size, stepMm } = this.scan.lattice;
    const { across, down, through } = this.plane;
    this.pixelsPerMm = Math.min(this.canvas.width, this.canvas.height) / fieldMm;
    this.level = Math.round(apply(fromMm, cursorMm)[through]);
    const centre = apply(fromMm, centreMm);
    const visible = (axis, side) => {
      const reach = side / 2 / this.pixelsPerMm / stepMm[axis] + 1;
      const ends = [Math.floor(centre[axis] - reach), Math.ceil(centre[axis] + reach)];
      const [first, last] = ends.map((end) => clamp(end, 0, size[axis] - 1));
      return [first, last - first + 1];
    };
    const [left, width] = visible(across, this.canvas.width);
    const [top, height] = visible(down, this.canvas.height);
    const reach = slabMm ? Math.max(1, Math.round((slabMm / stepMm[through] - 1) / 2)) : 0;
    this.box = { left, top, width, height, near: this.level - reach, far: this.level + reach };

    const imageId = JSON.stringify([this.box, this.awaitedLevels.length]);
    if (imageId !== this.#enabled.image.imageId) this.#pixels = section(this.scan, this.plane, this.box);
    Object.assign(this.#enabled.image, { imageId, width, height });
    this.#enabled.viewport = {
      voi,
      invert: false,
      rotation: 0,
      scale: [stepMm[across] * this.pixelsPerMm, stepMm[down] * this.pixelsPerMm],
      translation: { x: left + (width - 1) / 2 - centre[across], y: top + (height - 1) / 2 - centre[down] },
      displayedArea: { tlhc: { x: 1, y: 1 }, brhc: { x: width, y: height } },
    };
    renderGrayscaleImage(this.#enabled, false);
    this.transform = getTransform(this.#enabled);
    this.context.resetTransform();
  }

  /** The axial levels of the lattice that the pane shows. */
  get levels() {
    const { top, height, near, far } = this.box;
    const [first, count] = this.planeName === "axial" ? [near, far - near + 1] : [top, height];
    return Array.from({ length: count }, (_, n) => first + n);
  }

  /** Those of `levels` whose slices have yet to come. */
  get awaitedLevels() {
    return this.levels.filter((level) => this.scan.awaits(this.scan.sliceAt(level)));
  }

  /** Where the canvas shows a place of the plane, counted in the lattice's pixels. */
  latticeToCanvas(x, y) {
    return this.transform.transformPoint([x - this.box.left + 0.5, y - this.box.top + 0.5]);
  }

  /** Where the canvas shows a place in the patient, seen through the plane. */
  toCanvas(pointMm) {
    const index = apply(this.scan.lattice.fromMm, pointMm);
    return this.latticeToCanvas(index[this.plane.across], index[this.plane.down]);
  }

  /** Whether a place lies in the plane or the slab that is shown. */
  cuts(pointMm) {
    const level = Math.round(apply(this.scan.lattice.fromMm, pointMm)[this.plane.through]);
    return level >= this.box.near && level <= this.box.far;
  }

  /** The place in the patient that lies under the pointer, in the middle of the slab. */
  pointAt({ clientX, clientY }) {
    const { left, top, width, height } = this.canvas.getBoundingClientRect();
    const onCanvas = [((clientX - left) * this.canvas.width) / width, ((clientY - top) * this.canvas.height) / height];
    const [x, y] = canvasToPixel(this.#enabled, onCanvas);
    const index = [];
    index[this.plane.across] = this.box.left + x - 0.5;
    index[this.plane.down] = this.box.top + y - 0.5;
    index[this.plane.through] = this.level;
    return apply(this.scan.lattice.toMm, index);
  }

  /** The centre of the voxel that is shown under the pointer, which in a slab is the densest one there. */
  voxelCentreAt(pointer) {
    const { scan } = this;
    const index = apply(scan.lattice.fromMm, this.pointAt(pointer)).map(Math.round);
    let best = apply(scan.lattice.toMm, index);
    for (let level = this.box.near; level <= this.box.far; level++) {
      const place = apply(scan.lattice.toMm, index.with(this.plane.through, level));
      if (scan.huAt(place) > (scan.huAt(best) ?? -Infinity)) best = place;
    }
    return apply(scan.grid.affine, scan.voxelAt(best));
  }
}
