// What the mouse, a pen or a finger does in a pane.

import { clamp, subtract } from "./affine.js";
import { find, setText } from "./dom.js";

const CLICK_PX = 4; // a press that moves less is a click
const NOTCH_PX = 40; // a touchpad scrolls this far for one slice; any notch of a wheel is more
const ZOOM_PER_PX = 0.003;
const RIGHT_BUTTON = 2;

function drag(viewer, pane, press, last, now, tool) {
  if (press.button === RIGHT_BUTTON) {
    const { windowCenter, windowWidth } = viewer.voi;
    const huPerPx = Math.max(1, windowWidth / 400);
    const voi = {
      windowWidth: Math.round(clamp(windowWidth + (now.clientX - last.clientX) * huPerPx, 10, 4000)),
      windowCenter: Math.round(clamp(windowCenter + (now.clientY - last.clientY) * huPerPx, -1000, 2000)),
    };
    viewer.set({ voi });
  } else if (tool === "ruler" && press.button === 0) {
    viewer.set({ ruler: { pane, endsMm: [pane.pointAt(press), pane.pointAt(now)] } });
  } else {
    viewer.move(pane, { shiftMm: subtract(pane.pointAt(last), pane.pointAt(now)) });
  }
}

function listenToWheel(viewer, pane) {
  let travelPx = 0;
  const turn = (event) => {
    event.preventDefault();
    // With Shift, browsers turn the wheel sideways.
    const px = (event.deltaY || (event.shiftKey ? event.deltaX : 0)) * (event.deltaMode ? NOTCH_PX : 1);
    if (event.ctrlKey || event.metaKey) {
      return viewer.move(pane, { factor: Math.exp(-px * ZOOM_PER_PX), aboutMm: pane.pointAt(event) });
    }
    travelPx += px;
    if (Math.abs(travelPx) < NOTCH_PX) return;
    viewer.scroll(pane, Math.sign(travelPx), event.shiftKey); // one at a time, so that none is skipped
    travelPx = 0;
  };
  pane.canvas.addEventListener("wheel", turn, { passive: false });
}

/** `tool()` names the tool in hand, and `clicked(pane, pointMm)` hears of each click. */
export function listenToPointer(viewer, { tool, clicked }) {
  for (const pane of viewer.panes) {
    const { canvas } = pane;
    const readout = find(".hu", pane.element);
    let press, last;
    canvas.addEventListener("contextmenu", (event) => event.preventDefault());
    canvas.addEventListener("pointerdown", (event) => {
      [press, last] = [event, null];
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!pane.box) return;
      if (!press) {
        const hu = pane.scan.huAt(pane.voxelCentreAt(event));
        setText(readout, hu === undefined ? "" : `${hu} HU`);
      } else if (last || Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) >= CLICK_PX) {
        drag(viewer, pane, press, last ?? press, event, tool());
        last = event;
      }
    });
    canvas.addEventListener("pointerup", () => {
      if (press?.button === 0 && !last) clicked(pane, pane.voxelCentreAt(press));
    });
    canvas.addEventListener("lostpointercapture", () => (press = null));
    canvas.addEventListener("pointerleave", () => setText(readout, ""));
    viewer.addEventListener("change", () => setText(readout, ""));
    listenToWheel(viewer, pane);
  }
}
