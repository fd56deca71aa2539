// Accuracy version by version. Old and new classes get a panel each, so that neither hides the other.

import { el, fill } from "./dom.js";
import { basis, count, number, percent } from "./words.js";

const [LEFT, COLUMN, TOP, PLOT, LINE] = [50, 44, 10, 84, 17];

export const columnsIn = (width) => Math.max(2, Math.floor((width - LEFT) / COLUMN));

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return fill(node, ...children);
}

// Wilson's 95% interval, as in the service's evidence.
function interval({ value, n }) {
  const z = 1.96;
  const half = z * Math.sqrt((value * (1 - value)) / n + (z / (2 * n)) ** 2);
  return [-half, half].map((side) => (value + (z * z) / (2 * n) + side) / (1 + (z * z) / n));
}

const origin = ({ source, n, n_upload: uploads }) => (source === "upload" && uploads && uploads < n ? "both" : source);

// It is drawn at its real width, so that its text keeps its size on a phone.
export function accuracyChart(versions, width, total) {
  const scores = versions.flatMap(({ accuracy }) => [accuracy.old, accuracy.new]).filter(Boolean);
  if (!scores.length) return el("p.muted", "No held-out images yet: upload five photos a class, or test photos.");
  const floor = Math.max(0, Math.min(0.8, Math.floor(5 * Math.min(...scores.map((score) => interval(score)[0]))) / 5));
  return [
    ["old", "new"].filter((age) => versions.some((each) => each.accuracy[age])).map((age) => [
      el(`h3.key.${age}`, age === "old" ? "Old classes" : "New classes"), panel(age, versions, width, floor)]),
    el(".legend.small.muted",
      el("span", "● test photos"), el("span", "○ with upload photos: optimistic"), el("span", "│ 95% interval"),
      versions.length < total && el("a", { href: "#history" }, `${number(versions.length)} of ${count(total, "version")}: see all`)),
  ];
}

function panel(age, versions, width, floor) {
  const x = (at) => LEFT + ((at + 0.5) / versions.length) * (width - LEFT);
  const y = (value) => TOP + ((1 - value) / (1 - floor)) * PLOT;
  const text = (words, across, down, anchor = "middle") => shape("text", { x: across, y: down, "text-anchor": anchor }, words);
  const [photosAt, versionsAt] = [TOP + PLOT + LINE + 4, TOP + PLOT + 2 * LINE + 4];
  const describe = ({ version, accuracy: { [age]: score } }) => `Version ${version}, ${age} classes: ${percent(score.value)} of ${basis(score)}`;

  const axes = [floor, (floor + 1) / 2, 1].map((value) => [
    shape("line", { class: "rule", x1: LEFT, x2: width, y1: y(value), y2: y(value) }),
    text(`${Math.round(100 * value)}%`, 0, y(value) + 4, "start"),
  ]);
  const columns = versions.map((version, at) => {
    const [score, before] = [version.accuracy[age], versions[at - 1]];
    if (!score) return [text("–", x(at), photosAt), text(version.version, x(at), versionsAt)];
    const [low, high] = interval(score);
    // A line says "the same thing, measured again": the same kind of photos and, if new, the same classes.
    const continues = before?.accuracy[age] && origin(before.accuracy[age]) === origin(score)
      && (age === "old" || JSON.stringify(before.newest) === JSON.stringify(version.newest));
    return [
      continues && shape("polyline", { points: `${x(at - 1)},${y(before.accuracy[age].value)} ${x(at)},${y(score.value)}` }),
      shape("line", { class: "interval", x1: x(at), x2: x(at), y1: y(low), y2: y(high) }),
      text(score.n < 10_000 ? score.n : `${Math.round(score.n / 1000)}k`, x(at), photosAt),
      text(version.version, x(at), versionsAt),
    ];
  });
  const dots = versions.map((version, at) => version.accuracy[age] &&
    shape("circle", { class: version.accuracy[age].source, cx: x(at), cy: y(version.accuracy[age].value), r: 4 }, shape("title", {}, describe(version))));
  const label = versions.filter((each) => each.accuracy[age]).map(describe).join(". ");
  return shape("svg", { class: age, width, height: versionsAt + 5, role: "img", "aria-label": label },
    axes, text("photos", 0, photosAt, "start"), text("version", 0, versionsAt, "start"), columns, dots);
}
