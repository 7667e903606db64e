// Adds a nodule that the CAD missed: a worker outlines what lies at a click, or else the reader gives a size.

import { toast } from "../dialogs.js";
import { ask, find, setText } from "./dom.js";
import { isOpacity } from "./items.js";

const dialog = find("#adding");

/** Gives the id of the mark that now lies at the place, if there is one. */
export async function addNodule(session, pointMm, diameterMm = null) {
  const { outcome, message, mark, id } = await session.measure({ point_mm: pointMm, diameter_mm: diameterMm });
  if (outcome === "failed") throw new Error(message);
  if (id) {
    // A doubtful one is added too, since only then can the reader see its outline and judge it.
    session.edit((review) => (review.added[id] = {}), id);
    await session.settled();
    if (id in session.review.added) toast(`Added: ${message} U takes it back.`, outcome === "doubtful");
    return id;
  }
  if (mark && !isOpacity(mark)) {
    toast(message);
    return mark;
  }
  setText(find("p", dialog), message);
  return (await ask(dialog)) === "ball" ? addNodule(session, pointMm, find("input", dialog).valueAsNumber) : null;
}
