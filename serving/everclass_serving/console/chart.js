// Old-class and new-class accuracy, version by version.

import { basis, el, fill, percent } from "./dom.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [700, 200, 40, 10, 10, 24];

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return fill(node, ...children);
}

export function accuracyChart(models) {
  const scores = models.flatMap(({ accuracy }) => [accuracy.old, accuracy.new]).filter(Boolean);
  if (!scores.length) return el("p.muted", "No held-out images yet: upload five photos a class, or test photos.");
  const floor = Math.min(0.8, Math.floor(5 * Math.min(...scores.map((score) => score.value))) / 5);
  const x = (at) => LEFT + ((at + 0.5) / models.length) * (WIDTH - LEFT - RIGHT);
  const y = (value) => TOP + ((1 - value) / (1 - floor)) * (HEIGHT - TOP - BOTTOM);

  const grid = [0, 1, 2, 3, 4].map((step) => floor + (step / 4) * (1 - floor)).map((value) => [
    shape("line", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(value), y2: y(value) }),
    shape("text", { x: LEFT - 6, y: y(value) + 4, "text-anchor": "end" }, `${Math.round(100 * value)}%`),
  ]);
  const stride = Math.ceil(models.length / 16);
  const ticks = models.map((model, at) => (models.length - 1 - at) % stride === 0 &&
    shape("text", { x: x(at), y: HEIGHT - 4, "text-anchor": "middle" }, `v${model.version}`));
  const series = ["new", "old"].map((age) => {
    const points = models.map((model, at) => ({ model, at, score: model.accuracy[age] })).filter((p) => p.score);
    const dots = points.map(({ model, at, score }) => shape(
      "circle", { class: model.kind, cx: x(at), cy: y(score.value), r: 4 },
      shape("title", {}, `Version ${model.version}, ${age} classes: ${percent(score.value)} of ${basis(score)}`)));
    const line = points.map(({ at, score }) => `${x(at)},${y(score.value)}`).join(" ");
    return shape("g", { class: age }, shape("polyline", { points: line }), dots);
  });

  const optimistic = scores.some((score) => score.source === "upload");
  const frame = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Old and new accuracy by version" };
  return [
    shape("svg", frame, grid, ticks, series),
    el(".legend.small",
      el("span.key.old", "● Old classes"), el("span.key.new", "● New classes"),
      el("span.muted", "○ quick version"),
      el("span.muted", optimistic ? "Includes photos held out of uploads: optimistic" : "On test photos")),
  ];
}
