// The live version's figures, the chart and the jobs.

import { get, newest } from "./api.js";
import { accuracyChart, columnsIn } from "./chart.js";
import { byId, el, show } from "./dom.js";
import { drawJobs } from "./jobs.js";
import { offerQuestions } from "./questions.js";
import { interval } from "./spot_checks.js";
import { followEdits } from "./try.js";
import { kindOf } from "./versions.js";
import { basis, count, percent, someOf } from "./words.js";

const VERSIONS_READ = 20;

let versions = null;

export function startOverview() {
  new ResizeObserver(() => requestAnimationFrame(drawChart)).observe(byId("chart"));
}

export async function drawOverview({ live, status, changes }) {
  followEdits(changes);
  byId("welcome").hidden = Boolean(live);
  byId("chart-card").hidden = byId("try-card").hidden = !live;
  const checked = live && status.review_size > 0 && (await get("spot-checks")).all;
  show("tiles", [live, status.pending, checked], () => live && tiles(live, status.pending, checked));
  [versions] = await Promise.all([newest("console/versions")(VERSIONS_READ), drawJobs(), live && offerQuestions()]);
  drawChart();
}

function drawChart() {
  const width = byId("chart").clientWidth;
  if (!versions || !width) return;
  const served = versions.items.filter((each) => each.state === "live" || !(each.rejected || each.state === "waiting"));
  const charted = served.slice(0, columnsIn(width)).reverse();
  show("chart", [charted, width, versions.total], () => accuracyChart(charted, width, versions.total));
}

function tiles(live, pending, checked) {
  const tile = (name, figure, detail, tone = "") => el(".card", el(".muted", name), el(`.figure.${tone}`, figure), el(".muted.small", detail));
  const more = ({ source }) => (live.provisional && source !== "feedback" ? "; more may follow" : "");
  const score = (name, accuracy, tone, none) => tile(name, accuracy ? percent(accuracy.value) : "–", accuracy ? `of ${basis(accuracy)}${more(accuracy)}` : none, tone);
  const unscored = pending ? "a worker is scoring it" : "no held-out photos yet";
  const added = score("New classes", live.accuracy.new, "new", unscored);
  added.append(el(".muted.small.on-wide", someOf(live.newest.first, live.newest.count)));
  return [
    tile("Live model", count(live.classes, "class"), `version ${live.version}, ${kindOf(live)}`),
    score("Old classes", live.accuracy.old, "old", live.newest.count === live.classes ? "all came together" : unscored),
    added,
    checked ? tile("In production", percent(checked.value), interval(checked)) : score("In production", live.feedback.all, "", "no feedback on this version"),
  ];
}
