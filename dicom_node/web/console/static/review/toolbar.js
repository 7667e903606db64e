// The buttons that change how the images are shown.

import { find, setText } from "./dom.js";
import { WINDOWS } from "./viewer.js";

const slab = find("#slab");

/** For each button, whether it is on, and what pressing it does. */
function switches(viewer) {
  const setting = (name, value) => [viewer[name] === value, () => viewer.set({ [name]: value })];
  const toggle = (name, on = true, off = false) => [viewer[name] !== off, () => viewer.set({ [name]: viewer[name] === off ? on : off })];
  return {
    lung: setting("voi", WINDOWS.lung),
    soft: setting("voi", WINDOWS.soft),
    axial: setting("largePlane", "axial"),
    coronal: setting("largePlane", "coronal"),
    sagittal: setting("largePlane", "sagittal"),
    mip: toggle("slabMm", Number(slab.value), 0),
    outlines: toggle("showsOutlines"),
    prior: toggle("showsPrior"),
    close: [viewer.isCloseUp, () => viewer.toggleCloseUp()],
  };
}

export function connectToolbar(viewer) {
  const buttons = document.querySelectorAll("[data-view]");
  for (const button of buttons) button.addEventListener("click", () => switches(viewer)[button.dataset.view][1]());
  slab.addEventListener("change", () => {
    viewer.set({ slabMm: Number(slab.value) });
    slab.blur();
  });
  find("[data-view=prior]").hidden = !viewer.prior;
  viewer.addEventListener("change", () => {
    const states = switches(viewer);
    for (const button of buttons) button.ariaPressed = states[button.dataset.view][0];
    setText(find("#window"), `W ${viewer.voi.windowWidth} L ${viewer.voi.windowCenter}`);
  });
}
