// Changes a part of the page into a fresh copy of itself, without letting an action land on the wrong thing.

const SETTLE_MS = 800; // longer than a double click, and than the time it takes to notice a change
const SET_IN_BROWSER = new Set(["aria-busy", "aria-disabled", "data-outcome", "open", "tabindex"]);

/** A row keeps its element, and so its focus, wherever it moves to. A control for another study is a new one. */
const keyOf = (node) => node.dataset?.key ?? node.dataset?.call ?? "";
const actionOf = (control) => `${control.dataset.call} ${control.dataset.body}`;

/** Changes only what differs, so that selection and loaded pictures stay. Returns the node that is now shown. */
function patchNode(shown, fresh) {
  if (shown.isEqualNode(fresh)) return shown;
  if (shown.nodeName !== fresh.nodeName || !(shown instanceof Element) || shown.nodeName === "SELECT") {
    shown.replaceWith(fresh);
    return fresh;
  }
  for (const name of shown.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !SET_IN_BROWSER.has(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);

  const spare = new Map();
  for (const child of shown.childNodes) spare.set(keyOf(child), [...(spare.get(keyOf(child)) ?? []), child]);
  const children = [...fresh.childNodes].map((child) => {
    const match = spare.get(keyOf(child))?.shift();
    return match ? patchNode(match, child) : child;
  });
  for (const child of [...spare.values()].flat()) child.remove();
  children.forEach((child, index) => shown.childNodes[index] === child || shown.insertBefore(child, shown.childNodes[index] ?? null));
  return shown;
}

function placesOfButtons(region) {
  const buttons = [...region.querySelectorAll("button[data-call]")];
  return buttons.map((button) => ({ button, action: actionOf(button), box: button.getBoundingClientRect() }));
}

const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

/** A button that has taken the place of another ignores the click that was meant for that one. */
function guardReplacedButtons(before, after) {
  for (const { button, action, box } of after) {
    if (!before.some((old) => old.action !== action && (old.button === button || overlap(old.box, box)))) continue;
    button.setAttribute("aria-disabled", "true");
    setTimeout(() => button.removeAttribute("aria-disabled"), SETTLE_MS);
  }
}

/** Returns a function that puts the focus back: on the same control, else on the same row, else near where it was. */
function rememberFocus(region) {
  const focused = document.activeElement;
  if (!region.contains(focused)) return () => {};
  const key = focused.closest("[data-key]")?.dataset.key;
  const around = [];
  for (let each = focused; each !== region.parentElement; each = each.parentElement) around.push(each);
  return () => {
    const isShown = (element) => element.isConnected && element.getClientRects().length;
    const row = key && region.querySelector(`[data-key="${CSS.escape(key)}"]`);
    const target = isShown(focused) ? focused : (row?.querySelector("a[href]") ?? row ?? around.find(isShown));
    if (!target || target === document.activeElement) return;
    if (target.tabIndex < 0) target.tabIndex = -1;
    target.focus({ preventScroll: true });
  };
}

/** Makes `region` show what `fresh` does. */
export function patch(region, fresh) {
  const [before, restoreFocus] = [placesOfButtons(region), rememberFocus(region)];
  patchNode(region, fresh);
  guardReplacedButtons(before, placesOfButtons(region));
  restoreFocus();
}
