// The selected mark: what is known of it, and the reader's corrections.

import { toast } from "../dialogs.js";
import { find, setLines, setText } from "./dom.js";
import { fill, listenToForm, read } from "./fields.js";
import { decide, decisionsOn, isAdded } from "./items.js";

const AXES = ["size", "solid_part", "prior_size"];
const FEATURES = ["calcified", "spiculated", "cavity"];
const CALLS = ["lymph_node", "fat", "suspicious"];
const form = find("#editor");
const fields = form.elements;

const tenths = (mm) => mm?.toFixed(1);
const isSet = (value) => value !== undefined && value !== null;

function facts(item, findings) {
  const reported = findings.nodules.find((each) => each.number === item.number);
  const { advice, prior } = reported ?? {};
  const growth = prior && `${prior.volume_change_percent > 0 ? "+" : ""}${prior.volume_change_percent} %`;
  const doubling = prior?.doubling_time ? `, doubling in ${prior.doubling_time.days} days` : "";
  return [
    reported && [
      `Mean ${tenths(reported.mean_diameter_mm)} mm`,
      `${reported.volume_mm3.toLocaleString("en")} mm³`,
      `${reported.core_hu ?? reported.mean_hu} HU`,
      advice?.brock_risk && `Brock ${(100 * advice.brock_risk.estimate).toFixed(1)} %`,
    ].filter(Boolean).join(" · "),
    prior && `Was ${prior.volume_mm3.toLocaleString("en")} mm³: ${growth} (±${prior.volume_error_percent} %)${doubling}`,
  ];
}

/** The first option of a list leaves the value as the CAD has it, and says what that is. */
function fillChoice(name, decided, effective) {
  const select = fields[name];
  const words = [...select.options].find((each) => each.value && each.value === effective)?.text ?? "Unsure";
  setText(select.options[0], isSet(decided[name]) ? "As measured" : words);
  fill(select, decided[name], isSet(decided[name]));
}

function fillMatches(priors) {
  const group = find("optgroup", fields.match);
  const texts = priors.map(({ id, label }) => `${id}: ${label}`);
  if (texts.join() === [...group.children].map((each) => each.text).join()) return;
  group.replaceChildren(...priors.map(({ id }, n) => new Option(texts[n], id)));
}

function fillNodule(item, decided, draft) {
  const { nodule, prior } = item;
  const axes = { size: nodule, solid_part: nodule.solid_part, prior_size: prior };
  for (const name of AXES) {
    for (const axis of ["long_mm", "short_mm"]) {
      fill(fields[`${name}.${axis}`], tenths((decided[name] ?? axes[name])?.[axis]), isSet(decided[name]));
    }
  }
  fill(fields.longest_mm, tenths(decided.longest_mm ?? nodule.longest_mm), isSet(decided.longest_mm));
  fillMatches(draft.priors);
  fillChoice("texture", decided, nodule.texture);
  fillChoice("match", decided, item.match ?? "not-compared");
  fillChoice("change", decided, item.change);
  for (const name of FEATURES) fill(fields[name], decided[name] ?? nodule[name], isSet(decided[name]));
  for (const name of CALLS) fill(fields[name], decided[name], Boolean(decided[name]));
}

/** Shows only the controls that apply to the item. `hasPrior` says whether there is a scan to match it in. */
export function showEditor(item, { sheet, review, canEdit }, hasPrior) {
  form.hidden = !item;
  if (!item) return;
  const { draft } = sheet;
  const decided = decisionsOn(review, item.id);
  const isNodule = !["opacity", "prior"].includes(item.origin);
  const applies = {
    nodule: isNodule,
    opacity: item.origin === "opacity",
    placed: item.origin !== "prior",
    "part-solid": isNodule && (decided.texture ?? item.nodule.texture) === "part-solid",
    compared: isNodule && hasPrior,
    matched: isNodule && Boolean(item.prior),
    corrected: Object.entries(decided).some(([name, value]) => name !== "verdict" && isSet(value) && !(CALLS.includes(name) && !value)),
  };
  for (const part of form.querySelectorAll("[data-for]")) part.hidden = !applies[part.dataset.for];
  find("fieldset", form).disabled = !canEdit;
  form.dataset.id = item.id;
  setLines(find("#facts"), isNodule ? facts(item, draft.findings) : []);
  setLines(find("#hints"), item.hints ?? []);
  if (isNodule) fillNodule(item, decided, draft);
  if (applies.opacity) fillChoice("kind", decided, item.kind);
  const opacity = draft.findings.opacities.find((each) => each.letter === item.letter);
  fillChoice("lobe", decided, (item.nodule ?? opacity)?.lobe);
}

/** The two axes of a pair. Emptying either gives back the measurement, and the one just typed has its way. */
function axesAfter(control, name) {
  if (read(control) === null) return null;
  const [long, short] = ["long_mm", "short_mm"].map((axis) => read(fields[`${name}.${axis}`]) ?? read(control));
  const isLong = control.name.endsWith("long_mm");
  return { long_mm: isLong ? long : Math.max(long, short), short_mm: isLong ? Math.min(long, short) : short };
}

export function listenToEditor(session, redraw) {
  const changed = (control) => {
    const [name] = control.name.split(".");
    const decisions = { [name]: AXES.includes(name) ? axesAfter(control, name) : read(control) };
    // What was said of the old match, or of a solid part, does not hold for the new one.
    if (name === "match") Object.assign(decisions, { prior_size: null, change: null });
    if (name === "texture") decisions.solid_part = null;
    session.edit(decide(form.dataset.id, decisions), form.dataset.id);
  };
  listenToForm(form, changed, (why) => {
    toast(why, true);
    redraw();
  });
  find("#reset").addEventListener("click", () => {
    const { id } = form.dataset;
    session.edit((review) => {
      review[isAdded(id) ? "added" : "marks"][id] = { verdict: decisionsOn(review, id).verdict };
    }, id);
  });
}
