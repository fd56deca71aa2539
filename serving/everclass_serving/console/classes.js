// Accuracy by class, and the most confused pairs.

import { address, amend, href } from "./address.js";
import { cached } from "./api.js";
import { TONES } from "./candidates.js";
import { classes, classWithId, search } from "./catalog.js";
import { download, importMetadata } from "./class_actions.js";
import { drawCard, focusCard } from "./class_card.js";
import { bar, byId, el, focus, oneAtATime, pill } from "./dom.js";
import { onFiles } from "./files.js";
import { drawFound } from "./finding.js";
import { editable } from "./image_actions.js";
import { pagedList } from "./list.js";
import { samples, sideBySide } from "./pictures.js";
import { basis, count, percent, quoted } from "./words.js";

const MAX_CONFUSIONS = 50; // the service keeps no more

const STATES = ["weak", "unproven", "ready"];
const byName = new Intl.Collator(undefined, { numeric: true }).compare;
const ORDERS = {
  weakest: (a, b) => STATES.indexOf(a.readiness.state) - STATES.indexOf(b.readiness.state) || (a.score?.value ?? 2) - (b.score?.value ?? 2),
  name: (a, b) => byName(a.label, b.label),
  fewest: (a, b) => a.images - b.images,
  newest: (a, b) => b.id - a.id,
};

const list = pagedList({ row: classRow, step: 20, empty: () => (byId("filter").value ? `No class matches ${quoted(byId("filter").value)}.` : "No classes yet.") });
const confusions = pagedList({ row: confusionRow, step: 4, key: (pair) => [pair.class_id, pair.taken_for_id], empty: () => (scores.size ? "No mistakes on held-out images." : "No held-out image is scored yet.") });

let scores = new Map();
let chosen; // the id in the URL when the page was last drawn; undefined before that

export function startClasses() {
  byId("class-list").append(list.node);
  byId("confusions").append(confusions.node);
  byId("filter").oninput = byId("order").onchange = () => {
    amend({ q: byId("filter").value, order: byId("order").selectedIndex ? byId("order").value : "" });
    list.rewind();
    drawList();
  };
  byId("class-card").onkeydown = (event) => {
    if (event.key === "Escape") byId("all-classes").click();
  };
  byId("download").onclick = oneAtATime(byId("download"), download);
  onFiles("metadata-input", ([[, file]]) => importMetadata(file));
}

// At once, from what is at hand: choosing a class must not wait for the network.
export function enterClasses() {
  const { query } = address();
  if (byId("filter").value !== (query.q ?? "")) byId("filter").value = query.q ?? "";
  byId("order").value = Object.hasOwn(ORDERS, query.order) ? query.order : "weakest";
  if (classes.length) drawList();
}

export async function drawClasses({ live, changes }) {
  drawFound(changes);
  const none = { classes: [], confusions: [] };
  let problem = null;
  const breakdown = live ? await cached(`models/${live.version}/breakdown`).catch((failure) => ((problem = failure), none)) : none;
  scores = new Map(breakdown.classes.map((each) => [each.class_id, each.accuracy]));
  // A rename keeps a version's scores, so the labels come from the catalog.
  confusions.show(problem ? () => Promise.reject(problem) : breakdown.confusions.map((pair) => ({
    ...pair,
    label: classWithId(pair.class_id)?.label ?? pair.label,
    taken_for: classWithId(pair.taken_for_id)?.label ?? pair.taken_for,
    score: scores.get(pair.class_id),
  })).filter((pair) => pair.label !== pair.taken_for));
  byId("confusions-cut").hidden = breakdown.confusions.length < MAX_CONFUSIONS;
  await drawList();
  if (problem) throw problem; // the classes can be managed without their scores
}

function drawList() {
  const { page, id, query } = address();
  if (page !== "classes") return null;
  const listed = search(byId("filter").value).map((each) => ({ ...each, score: scores.get(each.id) })).sort(ORDERS[byId("order").value]);
  list.show(listed);
  const shown = id ?? listed[0]?.id;
  for (const row of list.body.children) {
    const link = row.querySelector("a");
    link.href = href("classes", row.dataset.key, query);
    link.ariaCurrent = Number(row.dataset.key) === shown ? "true" : null;
  }
  byId("all-classes").href = href("classes", null, query);
  byId("classes-page").classList.toggle("chosen", id !== null);
  const drawing = drawCard(shown, scores.get(shown));
  if (chosen !== undefined && id !== chosen) moveFocus(id, chosen);
  chosen = id;
  return drawing;
}

function moveFocus(to, from) {
  if (to) focusCard();
  else focus(list.body.querySelector(`[data-key="${from}"] a`) ?? byId("filter"));
}

function classRow({ label, images, live, score, readiness: { state } }) {
  return el("", el("a.class",
    el(".grow", el("strong", label), " ", live ? pill(state, TONES[state]) : pill(images ? "not live" : "unused"), el(".muted.small", count(images, "image"))),
    el(".score",
      score && el(".row", bar(score.value, score.value < 0.8 ? "warn" : ""), percent(score.value)),
      el(".muted.small", score ? `of ${basis(score)}` : "not scored"))));
}

function confusionRow(pair) {
  const some = pair.images.length < pair.count ? `${pair.images.length} of the mistakes` : "Mistaken";
  return el("",
    el("", el("strong", pair.label), " taken for ", el("strong", pair.taken_for)),
    el(".muted.small", pair.score ? `${pair.count} of ${basis(pair.score)}` : count(pair.count, "time")),
    sideBySide(
      [some, el(".thumbs", pair.images.map((id) => editable(id, `${pair.label}, taken for ${pair.taken_for}`)))],
      [pair.taken_for, samples(pair.taken_for_id, pair.taken_for, { many: 2, draw: editable })]));
}
