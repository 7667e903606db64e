// What the reader must know of the study's state, in sentences above the images, and whether the work is saved.

import { counted, find, setText } from "./dom.js";

function notice(name, text) {
  const element = find(`[data-notice=${name}]`);
  setText(find("span", element), text || "");
  element.hidden = !text;
}

function savedState({ sheet, isSaving, outage, canEdit }) {
  if (isSaving) return outage ? "Not saved" : "Saving…";
  if (sheet.state === "signing") return "Signing…";
  if (sheet.state === "signed") return canEdit ? "Signed, open to changes" : "Signed";
  if (!canEdit) return "Read only";
  return sheet.state === "open" ? "Saved, not signed" : "Not signed";
}

function signedSentence({ signatures }) {
  const last = signatures.at(-1);
  if (!last) return "";
  const when = new Date(last.signed_at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  return `Signed by ${last.reader} on ${when}.`;
}

function findingsNotices(findings) {
  const opacities = findings?.opacities.length;
  notice("partly", findings?.status === "partly-analysed" && `Partly analysed. ${findings.reasons.join(" ")}`);
  const { status, headline, summary } = findings?.comparison ?? {};
  notice("comparison", ["not-available", "not-compared"].includes(status) && `${headline}. ${summary}`);
  notice("opacities", opacities && `${counted(opacities, "opacity", "opacities")}: the CAD cannot see a nodule in lung that holds no air.`);
}

/** `imageProblem` says why slices could not be fetched, if they could not. */
export function showNotices(session, imageProblem) {
  const { sheet, mayReview, isSaving, outage, refusal } = session;
  const priorProblem = sheet.prior?.problem && `The prior cannot be shown. ${sheet.prior.problem}`;
  const retrying = isSaving ? "Your changes are not saved yet. Keep this page open: it keeps trying." : "This page may be out of date.";
  setText(find("#saved"), savedState(session));
  find("#saved").classList.toggle("bad", isSaving && Boolean(outage));
  notice("outage", outage && `${outage} ${retrying}`);
  notice("refusal", refusal);
  notice("failure", sheet.failure && `The signing failed, and nothing was sent. ${sheet.failure}`);
  notice("obstacle", sheet.obstacle);
  notice("waiting", sheet.waiting);
  notice("images", priorProblem || (!outage && !sheet.waiting && !sheet.obstacle && imageProblem));
  notice("held", sheet.held_by && !sheet.yours && `${sheet.held_by} is reviewing this study. You can look, but not change it.`);
  notice("notice", sheet.notice);
  notice("signed", sheet.state !== "signing" && signedSentence(sheet));
  notice("role", !mayReview && "You can look at this review. Only a reader can change or sign it.");
  findingsNotices(sheet.draft?.findings);
  find("[data-action=retry]").hidden = !mayReview || Boolean(sheet.scan?.ready || sheet.waiting);
  find("[data-action=take-over]").hidden = !mayReview;
  find("[data-action=amend]").hidden = !session.isWorkable || session.canEdit;
  find("[data-action=discard]").hidden = !(mayReview && sheet.can_discard && (sheet.yours || !sheet.held_by));
}
