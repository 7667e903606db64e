// The advice and the report text as they stand, and the choices about the patient that bear on them.

import { toast } from "../dialogs.js";
import { find, setLines, setText } from "./dom.js";
import { fill, listenToForm, read } from "./fields.js";

const form = find("#patient");
const fields = form.elements;

const guidelineName = (value) => [...fields.guideline.options].find((each) => each.value === value).text;

/** The guideline and its category, such as "Lung-RADS v2022: 4A S". */
function adviceTitle({ guideline, category, modifier }) {
  return [guidelineName(guideline), [category, modifier].filter(Boolean).join(" ")].filter(Boolean).join(": ");
}

export function showReport({ sheet, review, canEdit, isSaving, outage }) {
  const { advice, comparison, report_text: text } = sheet.draft.findings;
  for (const part of ["#report", "#advice"]) find(part).classList.toggle("outdated", isSaving && Boolean(outage));
  find("#advice").hidden = !advice;
  if (advice) {
    setText(find("#advice h2"), adviceTitle(advice));
    setText(find("#advice p"), advice.action);
  }
  setText(find("#comparison"), comparison?.status === "none" ? comparison.headline : "");
  setLines(find("#grounds"), advice ? [advice.reason, ...advice.caveats] : []);
  setText(find("#report-text"), `FINDINGS\n${text.findings}\n\nIMPRESSION\n${text.impression}`);
  const { marks, opacities, problems } = sheet.draft;
  const isUndecided = (id) => [...marks, ...opacities].some((each) => each.id === id && !each.verdict);
  setLines(find("#blockers"), problems.filter((each) => !isUndecided(each.mark)).map((each) => each.message));

  find("fieldset", form).disabled = !canEdit;
  setText(fields.guideline.options[0], review.guideline || !advice ? "As the order suggests" : guidelineName(advice.guideline));
  fill(fields.guideline, review.guideline, Boolean(review.guideline));
  fill(fields.other_finding, review.other_finding, Boolean(review.other_finding));
  fields.age_years.placeholder = sheet.geometry.age_years === null ? "–" : Math.floor(sheet.geometry.age_years);
  setText(fields.sex.options[0], ["F", "M"].includes(sheet.geometry.sex) && !review.brock.sex ? sheet.geometry.sex : "–");
  for (const [name, value] of Object.entries(review.brock)) fill(fields[name], value, value !== null);
}

export function listenToReport(session, redraw) {
  const changed = (control) => {
    const { name } = control;
    const value = name === "other_finding" ? control.value.replace(/\s+/g, " ").trim() : read(control);
    session.edit((review) => ((name in review.brock ? review.brock : review)[name] = value));
  };
  listenToForm(form, changed, (why) => {
    toast(why, true);
    redraw();
  });
}
