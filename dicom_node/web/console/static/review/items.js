// The things that a reader goes through, in one shape: marks, added nodules, opacities, and the prior's nodules.

import { cross, column, dot } from "./affine.js";

const ORIGINS = ["cad", "opacity", "reader", "prior", "rejected-earlier"];
const byId = new Intl.Collator("en", { numeric: true });

export const isAdded = (id) => id.startsWith("r");
export const isOpacity = (id) => /^[A-Z]/.test(id);

/** What the reader has decided and corrected about a mark, an opacity or an added nodule. */
export function decisionsOn(review, id) {
  return (isAdded(id) ? review.added : review.marks)[id] ?? {};
}

/** A change to a review that sets some of those decisions. */
export function decide(id, decisions) {
  return (review) => ((isAdded(id) ? review.added : review.marks)[id] = { ...decisionsOn(review, id), ...decisions });
}

/** A change that gives a verdict on any item. A nodule of the prior is simply kept, unless it is rejected. */
export function judge({ id, origin }, verdict) {
  if (origin !== "prior") return decide(id, { verdict });
  return (review) => {
    review.rejected_priors = review.rejected_priors.filter((each) => each !== id);
    if (verdict === "rejected") review.rejected_priors.push(id);
  };
}

function fromMark(mark, review) {
  const unspoken = { cad: "undecided", reader: "accepted", "rejected-earlier": "rejected" }[mark.origin];
  return {
    ...mark,
    state: decisionsOn(review, mark.id).verdict ?? unspoken,
    reportedAs: mark.number && `${mark.number}` !== mark.id && `nodule ${mark.number}`,
    centreMm: mark.nodule.center_mm,
    diameterMm: mark.nodule.longest_mm,
    mask: mark.nodule.mask,
  };
}

function fromOpacity(opacity, review) {
  const { shape, affine } = opacity.mask;
  const voxelMm3 = Math.abs(dot(column(affine, 0), cross(column(affine, 1), column(affine, 2))));
  return {
    ...opacity,
    origin: "opacity",
    state: decisionsOn(review, opacity.id).verdict ?? "undecided",
    reportedAs: opacity.letter && opacity.letter !== opacity.id && `opacity ${opacity.letter}`,
    centreMm: opacity.center_mm,
    diameterMm: Math.cbrt(shape[0] * shape[1] * shape[2] * voxelMm3),
  };
}

function fromPrior(prior, review) {
  return {
    ...prior,
    origin: "prior",
    state: review.rejected_priors.includes(prior.id) ? "rejected" : "prior",
    centreMm: prior.place_mm,
    diameterMm: prior.nodule.longest_mm,
  };
}

/** The items in an order that no verdict changes, though the report's numbers do. Verdicts come from `review`. */
export function itemsOf(draft, review) {
  const isListed = (prior) => prior.is_absent || review.rejected_priors.includes(prior.id);
  return [
    ...draft.marks.filter(({ id }) => !isAdded(id) || id in review.added).map((each) => fromMark(each, review)),
    ...draft.opacities.map((each) => fromOpacity(each, review)),
    ...draft.priors.filter(isListed).map((each) => fromPrior(each, review)),
  ].sort((a, b) => ORIGINS.indexOf(a.origin) - ORIGINS.indexOf(b.origin) || byId.compare(a.id, b.id));
}

/** What the viewer draws over each scan. In the prior, the selected mark's match stands out. */
export function outlinesOf(items, priors, selected) {
  const outline = ({ id, mask, nodule }, kind, isSelected) =>
    ({ id, kind, mask: mask ?? nodule.mask, axesMm: nodule?.axes_mm ?? [], selected: isSelected });
  return {
    current: items.filter((each) => each.mask).map((each) => outline(each, each.state, each === selected)),
    prior: priors.map((each) => outline(each, "prior", [selected?.id, selected?.match].includes(each.id))),
  };
}

/** Each item's place now with its place in the prior, where that is known. */
export function pairsOf(items) {
  const before = (item) => (item.origin === "prior" ? item.nodule : item.prior)?.center_mm ?? item.prior_place_mm;
  return items.filter(before).map((item) => [item.centreMm, before(item)]);
}
