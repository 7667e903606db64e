// The keyboard. A button with data-keys="a" is pressed by that key, so each key does just what its button does.

import { find } from "./dom.js";

const SLICES = { ArrowUp: -1, ArrowDown: 1, PageUp: -10, PageDown: 10 };

/** Whether the control in focus has a use of its own for the key. */
function belongsTo(control, { key, ctrlKey, metaKey }) {
  if (control.matches("input[type=text], textarea")) return true;
  if (control.matches("input[type=number]")) return ctrlKey || metaKey || !/^[a-z]$/i.test(key);
  return control.matches("select") && key.length > 1;
}

/** `scroll(steps)` moves through the slices. */
export function listenToKeys(scroll) {
  document.addEventListener("keydown", (event) => {
    if (event.altKey || find("dialog[open]")) return;
    if (event.key === "Escape") event.target.blur();
    if (belongsTo(event.target, event)) return;
    const key = `${event.ctrlKey || event.metaKey ? "ctrl+" : ""}${event.key.toLowerCase()}`;
    const button = find(`[data-keys~="${CSS.escape(key)}"]`);
    if (!button && (!SLICES[event.key] || key.startsWith("ctrl+"))) return;
    event.preventDefault();
    if (!button) return scroll(SLICES[event.key]);
    if (event.repeat) return; // a key that is held down must not judge marks that nobody has seen
    if (event.target.matches("input, select, #marks *")) event.target.blur(); // saves it, for the mark that it is of
    button.click();
  });
}
