// The panes, and what they share: the cursor, the window, the slab, and a camera for each plane.

import { add, apply, clamp, column, distance, subtract, times } from "./affine.js";
import { inPrior } from "./correspondence.js";
import { find, fromTemplate, setText, showText } from "./dom.js";
import { drawCursor, drawMissing, drawOutlines, drawRuler, drawScaleBar } from "./overlay.js";
import { Pane } from "./pane.js";
import { PLANES, Scan } from "./scan.js";

export const WINDOWS = {
  lung: { windowCenter: -600, windowWidth: 1500 },
  soft: { windowCenter: 40, windowWidth: 400 },
};
const CLOSE_UP_MM = 90;
const FIELD_RANGE_MM = [15, 900];
const PROGRESS_MS = 500;
const STRAY = 0.45; // of the field: a cursor that is further from the middle takes the camera with it

/** Emits "change" when the reader has moved or changed the view. */
export class Viewer extends EventTarget {
  voi = WINDOWS.lung;
  slabMm = 0;
  showsOutlines = true;
  showsPrior = true;
  largePlane = "axial";
  outlines = { current: [], prior: [] };
  unavailable = []; // the scans whose images the node cannot get
  ruler = null; // a pane, and two places in it
  #marks = ""; // as last given, in JSON
  #pairsMm = [];
  #nudgeMm = [0, 0, 0]; // by which the reader has moved the prior
  #radiusMm = 0; // of what the cursor points at
  #cameras = {}; // for each plane, its `fieldMm` and `centreMm`, or null for the whole of it
  #stale = new Set();
  #isResized = false; // a canvas is resized only as it is drawn, since that blanks it

  /** `studyDate` is the current study's. */
  constructor(element, geometry, studyDate) {
    super();
    this.element = element;
    this.geometry = geometry;
    this.current = new Scan("current", { ...geometry.current, study_date: studyDate });
    this.prior = geometry.prior && new Scan("prior", geometry.prior);
    this.cursorMm = this.current.middleMm;
    this.panes = [this.current, this.prior].filter(Boolean).flatMap((scan) =>
      Object.keys(PLANES).map((name) => {
        const pane = new Pane(fromTemplate("pane"), scan, name);
        Object.assign(pane.element.dataset, { scan: scan.name, plane: name });
        pane.canvas.ariaLabel = `The ${scan.name} scan, ${name}`;
        pane.element.querySelectorAll(".letter").forEach((each, n) => setText(each, pane.plane.letters[n]));
        return pane;
      }),
    );
    for (const name of Object.keys(PLANES)) this.#cameras[name] = null;
    element.replaceChildren(...this.panes.map((pane) => pane.element));
    this.#arrange();
    new ResizeObserver(() => this.#arrange()).observe(element);
  }

  get shownPanes() {
    return this.panes.filter((pane) => !pane.element.hidden);
  }

  get isCloseUp() {
    return this.#cameras[this.largePlane] !== null;
  }

  cursorIn(scan) {
    return scan === this.current ? this.cursorMm : add(inPrior(this.cursorMm, this.#pairsMm), this.#nudgeMm);
  }

  /** Changes any of the public settings above. */
  set(settings) {
    const wasLarge = this.largePlane;
    Object.assign(this, settings);
    if (this.largePlane !== wasLarge) {
      const cameras = this.#cameras;
      [cameras[wasLarge], cameras[this.largePlane]] = [cameras[this.largePlane], cameras[wasLarge]];
      this.#follow(0);
    }
    if ("largePlane" in settings || "showsPrior" in settings) this.#arrange();
    this.#changed();
  }

  /** Takes the outlines of both scans, and the pairs of places that the marks give. Most saves change neither. */
  setMarks(outlines, pairsMm) {
    const marks = JSON.stringify([outlines, pairsMm]);
    if (marks === this.#marks) return;
    this.#marks = marks;
    this.#pairsMm = [...pairsMm, ...this.geometry.anchors_mm];
    this.set({ outlines });
  }

  /** Goes to a mark. The small panes show it closely; the large one does if it was close before. */
  visit(pointMm, diameterMm) {
    this.cursorMm = pointMm;
    this.#radiusMm = diameterMm / 2;
    this.#nudgeMm = [0, 0, 0];
    this.ruler = null;
    for (const name of Object.keys(PLANES)) {
      if (name !== this.largePlane || this.isCloseUp) this.#cameras[name] = this.#closeUp();
    }
    this.#changed();
  }

  toggleCloseUp() {
    this.#cameras[this.largePlane] = this.isCloseUp ? null : this.#closeUp();
    this.#changed();
  }

  /** Puts the cursor at a place in a pane. In the prior, only the prior moves. */
  point(pane, pointMm) {
    if (pane.scan === this.prior) {
      this.#nudgeMm = add(this.#nudgeMm, subtract(pointMm, this.cursorIn(this.prior)));
    } else {
      this.cursorMm = this.current.confine(pointMm);
      this.#radiusMm = 0;
      this.#follow(0, pane.planeName);
    }
    this.#changed();
  }

  /** Moves through a pane's plane by whole slices, and the other scan with it. `alone` moves only the prior. */
  scroll(pane, steps, alone = false) {
    const step = (scan) => times(column(scan.lattice.toMm, pane.plane.through), steps);
    if (alone && pane.scan === this.prior) this.#nudgeMm = add(this.#nudgeMm, step(this.prior));
    else this.cursorMm = this.current.confine(add(this.cursorMm, step(this.current)));
    this.#follow(STRAY, pane.planeName);
    this.#changed();
  }

  /** Magnifies a plane by a factor about a place in a pane, and then shifts it. */
  move(pane, { factor = 1, aboutMm = this.cursorIn(pane.scan), shiftMm = [0, 0, 0] }) {
    const { fieldMm, centreMm } = this.#cameraOf(pane);
    const field = clamp(fieldMm / factor, ...FIELD_RANGE_MM);
    const centre = add(add(aboutMm, times(subtract(centreMm, aboutMm), field / fieldMm)), shiftMm);
    const toCurrent = subtract(this.cursorMm, this.cursorIn(pane.scan));
    this.#cameras[pane.planeName] = { fieldMm: field, centreMm: this.current.confine(add(centre, toCurrent)) };
    this.#changed();
  }

  /** The id of the outline that is drawn at a place in a pane. */
  outlineAt(pane, pointMm) {
    const index = apply(pane.scan.lattice.fromMm, pointMm).map(Math.round);
    return pane.outlines.find((each) => each.footprint.has(index[pane.plane.across], index[pane.plane.down]))?.id;
  }

  /** Draws again the panes that waited for any of these slices; one that waits for more, only now and then. */
  arrived(scan, first, count) {
    const isNew = (slice) => slice >= first && slice < first + count;
    const shows = (pane) => pane.scan === scan && pane.box && pane.levels.some((level) => isNew(scan.sliceAt(level)));
    const isDue = (pane) => !pane.awaitedLevels.length || performance.now() - pane.drawnAt > PROGRESS_MS;
    this.#redraw(this.shownPanes.filter((pane) => shows(pane) && isDue(pane)));
  }

  #closeUp() {
    return { fieldMm: Math.max(CLOSE_UP_MM, 3 * this.#radiusMm), centreMm: this.cursorMm };
  }

  /** Centres on the cursor each camera from whose middle it has strayed by more than a share of the field. */
  #follow(share, exceptPlane) {
    for (const [name, camera] of Object.entries(this.#cameras)) {
      if (!camera || name === exceptPlane) continue;
      if (distance(camera.centreMm, this.cursorMm) >= share * camera.fieldMm) camera.centreMm = this.cursorMm;
    }
  }

  /** Both scans are shown at one scale, so that sizes can be compared by eye. */
  #cameraOf(pane) {
    const camera = this.#cameras[pane.planeName];
    if (!camera) {
      const fields = this.shownPanes.filter((each) => each.plane === pane.plane).map((each) => each.wholeFieldMm);
      return { fieldMm: Math.max(...fields), centreMm: pane.scan.middleMm };
    }
    const centreMm = add(camera.centreMm, subtract(this.cursorIn(pane.scan), this.cursorMm));
    return { fieldMm: camera.fieldMm, centreMm };
  }

  #arrange() {
    const small = Object.keys(PLANES).filter((name) => name !== this.largePlane);
    this.element.classList.toggle("with-prior", Boolean(this.prior) && this.showsPrior);
    for (const { element, scan, planeName } of this.panes) {
      element.dataset.place = ["large", "first", "second"][small.indexOf(planeName) + 1];
      element.hidden = scan === this.prior && !this.showsPrior;
    }
    this.#isResized = true;
    this.#redraw(this.shownPanes);
  }

  #changed() {
    this.#redraw(this.shownPanes);
    this.dispatchEvent(new Event("change"));
  }

  #redraw(panes) {
    if (panes.length && !this.#stale.size) {
      requestAnimationFrame(() => {
        if (this.#isResized) this.shownPanes.forEach((pane) => pane.resize());
        this.#isResized = false;
        for (const pane of this.#stale) if (pane.canvas.width && pane.canvas.height) this.#draw(pane);
        this.#stale.clear();
      });
    }
    panes.forEach((pane) => this.#stale.add(pane));
  }

  #draw(pane) {
    const cursorMm = this.cursorIn(pane.scan);
    pane.draw({ cursorMm, ...this.#cameraOf(pane), voi: this.voi, slabMm: this.slabMm });
    pane.drawnAt = performance.now();
    drawMissing(pane);
    pane.outlines = drawOutlines(pane, this.showsOutlines ? this.outlines[pane.scan.name] : []);
    if (this.showsOutlines) drawCursor(pane, cursorMm, this.#radiusMm);
    if (this.ruler?.pane === pane && pane.cuts(this.ruler.endsMm[0])) drawRuler(pane, this.ruler.endsMm);
    drawScaleBar(pane);
    this.#caption(pane);
  }

  #caption(pane) {
    const { scan, element, box, planeName } = pane;
    const isAxial = planeName === "axial";
    const slice = scan.sliceAt(pane.level);
    const thicknessMm = (box.far - box.near + 1) * scan.lattice.stepMm[pane.plane.through];
    const number = isAxial && !scan.blank.has(slice) ? scan.grid.image_numbers[slice] : null;
    const facts = [number == null ? "" : `Image ${number}`, this.slabMm ? `MIP ${thicknessMm.toFixed(0)} mm` : ""];
    const day = planeName === this.largePlane ? ` · ${scan.grid.study_date ?? "undated"}` : "";
    setText(find(".scan", element), this.prior ? `${scan === this.prior ? "Prior" : "Current"}${day}` : "");
    setText(find(".facts", element), facts.filter(Boolean).join(" · "));
    const isLoading = pane.awaitedLevels.length > 0;
    const isOutside = pane.level < 0 || pane.level >= scan.lattice.size[pane.plane.through];
    const lacking = isOutside || (isAxial && scan.blank.has(slice)) ? "This scan has no image here" : "";
    const awaited = this.unavailable.includes(scan) ? "These images cannot be shown" : "Loading…";
    showText(find(".lacking", element), lacking || (isAxial && isLoading ? awaited : ""));
    element.ariaBusy = isLoading;
  }
}
