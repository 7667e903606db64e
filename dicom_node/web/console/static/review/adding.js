// Adds a nodule that the CAD missed: a worker outlines what lies at a click, or else the reader gives a size.

import { toast } from "../dialogs.js";
import { ask, find, setText } from "./dom.js";
import { isOpacity } from "./items.js";

const dialog = find("#adding");

/** Asks what to do about a click that found no clear nodule. Gives "outline", "ball" or "". */
function askWhatNow({ message, id }) {
  setText(find("p", dialog), message);
  find("[value=outline]", dialog).hidden = !id;
  return ask(dialog);
}

/** Gives the id of the mark that now lies at the place, if there is one. */
export async function addNodule(session, pointMm, diameterMm = null) {
  const { result_id } = session.sheet;
  const answer = await session.measure({ point_mm: pointMm, diameter_mm: diameterMm });
  if (answer.outcome === "failed") throw new Error(answer.message);
  if (answer.outcome === "existing" && !isOpacity(answer.mark)) {
    toast(answer.message);
    return answer.mark;
  }
  const choice = answer.outcome === "nodule" || (diameterMm && answer.id) ? "outline" : await askWhatNow(answer);
  if (choice === "ball") return addNodule(session, pointMm, find("input", dialog).valueAsNumber);
  if (choice !== "outline") return null;
  if (result_id !== session.sheet.result_id) throw new Error("The study was analysed anew meanwhile. Click again.");
  session.edit((review) => (review.added[answer.id] = {}), answer.id);
  await session.settled();
  return answer.id;
}
