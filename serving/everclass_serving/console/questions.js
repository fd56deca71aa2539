// What else "Try a photo" can ask: within an assortment, of a region, of a version, of other classifiers.

import { caller, may } from "./access.js";
import { ask } from "./acting.js";
import { newest } from "./api.js";
import { classCalled, labelHint } from "./catalog.js";
import { classifiers } from "./classifiers.js";
import { button, byId, el, field, fill, show, ticks } from "./dom.js";
import { decoded } from "./pictures.js";
import { describeVersion } from "./versions.js";
import { quoted } from "./words.js";

const VERSIONS_OFFERED = 50;
const SIDES = ["Left", "Top", "Right", "Bottom"];

const assortment = new Set();
let onChange;

export function startQuestions(askAgain) {
  onChange = () => {
    const asked = [assortment.size > 0 && "an assortment", byId("try-version").value && `version ${byId("try-version").value}`, ...others()].filter(Boolean);
    byId("asked").textContent = asked.length ? `: ${asked.join(", ")}` : "";
    askAgain();
  };
  const input = byId("assortment");
  byId("assortment-form").after(labelHint(input));
  byId("assortment-form").onsubmit = (event) => {
    event.preventDefault();
    assortment.add(classCalled(input.value)?.label ?? input.value.trim());
    input.value = "";
    input.dispatchEvent(new Event("input"));
    drawAssortment();
  };
  byId("try-version").onchange = byId("try-also").onchange = onChange;
}

function drawAssortment() {
  fill(byId("assortment-chips"), [...assortment].map((label) =>
    button(`${label} ×`, () => (assortment.delete(label), drawAssortment()), "small", `Take ${quoted(label)} out of the assortment`)));
  onChange();
}

const others = () => byId("try-also").firstChild?.chosen() ?? [];

export async function offerQuestions() {
  const [select, names] = [byId("try-version"), classifiers.filter((each) => each.live_version && each.name !== caller.classifier).map((each) => each.name)];
  const [chosen, ticked] = [select.value, others()];
  show("try-also", names, () => names.length > 0 && ticks("Also ask", names.map((name) => [name, name]), ticked));
  const kept = (await newest("console/versions")(VERSIONS_OFFERED)).items.filter((each) => each.state !== "retired");
  show("try-version", kept.map(describeVersion), () => [
    new Option("Whichever is live", ""), kept.map((row) => new Option(describeVersion(row), row.version, false, String(row.version) === chosen))]);
}

export const questions = (box) => [
  ...[...assortment].map((label) => ["classes", label]),
  ...others().map((name) => ["also", name]),
  ["version", byId("try-version").value], ["box", box?.join(",")], ["explain", may("read")],
].filter(([, value]) => value);

// Resolves to [left, top, right, bottom] in pixels of the upright photo, or to null.
export async function chooseRegion(file, given, id) {
  const image = await decoded(file).catch(() => null);
  const size = image && [image.naturalWidth, image.naturalHeight];
  const start = given ?? [0, 0, ...(size ?? ["", ""])];
  const inputs = start.map((value, at) => el("input", { type: "number", min: 0, max: size?.[at % 2] ?? "", value, required: true, oninput: outline }));
  const [frame, box] = [el(".outline"), () => inputs.map((input) => input.valueAsNumber)];
  const stage = image && el(".stage", Object.assign(image, { draggable: false }), frame);

  function outline() {
    const [left, top, right, bottom] = box().map((pixels, at) => (100 * pixels) / size?.[at % 2]);
    frame.style.inset = `${top}% ${100 - right}% ${100 - bottom}% ${left}%`;
  }

  function pointOf({ clientX, clientY }) {
    const { x, y, width, height } = image.getBoundingClientRect();
    return [(clientX - x) / width, (clientY - y) / height].map((share, at) => Math.round(size[at] * Math.min(1, Math.max(0, share))));
  }

  function drag(down) {
    const from = pointOf(down);
    stage.setPointerCapture(down.pointerId);
    stage.onlostpointercapture = () => (stage.onpointermove = null);
    stage.onpointermove = (move) => {
      inputs.forEach((input, at) => (input.value = (at < 2 ? Math.min : Math.max)(from[at % 2], pointOf(move)[at % 2])));
      outline();
    };
  }

  function run() {
    const [left, top, right, bottom] = box();
    if (right <= left || bottom <= top) throw new Error("The region is empty: its right and bottom must lie beyond its left and top.");
    return box();
  }

  if (stage) Object.assign(stage, { onpointerdown: drag }).dataset.image = id;
  outline();
  const advice = el("p.muted", image ? "Drag over the photo, or give the pixels." : "This browser cannot show the photo: give the pixels.");
  return ask({ title: "Classify a region", body: [advice, stage, el(".four", inputs.map((input, at) => field(SIDES[at], input)))], start: advice, wide: true, choices: [{ text: "Classify", run }] });
}
