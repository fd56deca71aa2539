// Accuracy in production, and the question that measures it.

import { act } from "./acting.js";
import { call, get } from "./api.js";
import { labelHint } from "./catalog.js";
import { button, byId, el, oneAtATime, show } from "./dom.js";
import { dismissKept } from "./image_actions.js";
import { enlargeable } from "./pictures.js";
import { count, percent, someOf } from "./words.js";

const card = el("article.card", el("h2", "Spot checks"), el("", { id: "production" }), el("", { id: "spot-check", className: "manages" }));
byId("classify-card").parentElement.prepend(card);

export const interval = (rate) => `of ${count(rate.n, "spot check")}, likely ${percent(rate.low)} to ${percent(rate.high)}`;

export async function drawSpotChecks({ live, status }) {
  card.hidden = !live;
  const { images, ...found } = await get("spot-checks");
  show("production", found, () => [
    [["Old", found.old], ["New", found.new]].map(([age, rate]) => rate && el("p", `${age} classes: `, el("strong", percent(rate.value)), el("span.muted.small", ` ${interval(rate)}`))),
    found.unchecked.length > 0 && el("p.muted.small", `No spot check covers ${someOf(found.unchecked)}.`),
  ]);
  // The image in question stays while others arrive.
  const image = images.find((each) => each.id === card.dataset.image) ?? images[0];
  card.dataset.image = image?.id;
  const none = status.review_size ? "No image waits. One in twenty classified images is drawn." : "Spot checks need kept images: see the Review page.";
  show("spot-check", [image?.id, none], () => (image ? question(image) : el("p.muted", none)));
}

// It does not show the answer that was given, which would sway the person who checks it.
function question({ id, name }) {
  const label = el("input.grow", { required: true, ariaLabel: "What the image shows", placeholder: "What is this?" });
  const submit = el("button.primary", "Check");
  const form = el("form.feedback", enlargeable("review", id, name, "huge"), el(".row.wrap", label, submit, button("No class", () => act(() => dismissKept([id])))), labelHint(label));
  form.onsubmit = oneAtATime(submit, () => act(async () => {
    const { correct, prediction, model_version: version } = await call("POST", `feedback?${new URLSearchParams({ image: id, label: label.value.trim(), spot_check: true })}`);
    return `Version ${version} ${correct ? "was right" : `said ${prediction.unknown ? "unknown" : prediction.label}`}.`;
  }));
  return form;
}
