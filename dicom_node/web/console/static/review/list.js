// The list of marks, and how many of them wait for a verdict.

import { find, fromTemplate, setText, showText } from "./dom.js";

const VERDICTS = { accepted: "Accepted", rejected: "Rejected" };
const ORIGINS = {
  opacity: "Opacity",
  reader: "Added by a reader",
  prior: "In the prior, not seen now",
  "rejected-earlier": "Rejected in an earlier scan",
};
const list = find("#marks");
const rows = new Map();

const confidence = (item) => (item.confidence ? `CAD ${Math.round(100 * item.confidence)} %` : "");

/** A row stays the same element while it is listed, so that a click on it survives a save. */
export function showList(items, selected) {
  for (const [id, row] of rows) {
    if (items.some((each) => each.id === id)) continue;
    row.remove();
    rows.delete(id);
  }
  items.forEach((item, place) => {
    if (!rows.has(item.id)) rows.set(item.id, fromTemplate("row"));
    const row = rows.get(item.id);
    if (list.children[place] !== row) list.insertBefore(row, list.children[place] ?? null);
    Object.assign(row.dataset, { id: item.id, state: item.state });
    setText(find(".tag", row), item.id);
    setText(find(".label", row), item.label);
    const renamed = item.reportedAs && `The report’s ${item.reportedAs}`;
    showText(find("small", row), [ORIGINS[item.origin], renamed].filter(Boolean).join(" · "));
    setText(find(".verdict-word", row), VERDICTS[item.state] ?? confidence(item));
    const wasSelected = row.ariaCurrent === "true";
    row.ariaCurrent = item === selected;
    if (item === selected && !wasSelected) row.scrollIntoView({ block: "nearest" });
  });
  const open = items.filter((each) => each.state === "undecided").length;
  setText(find("#progress"), open ? `${open} to decide` : items.length ? "All decided" : "");
  find("#no-marks").hidden = items.length > 0;
}

export function listenToList(select) {
  list.addEventListener("click", ({ target }) => target.closest("li") && select(target.closest("li").dataset.id));
}
