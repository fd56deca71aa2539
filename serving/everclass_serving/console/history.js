// Versions, batches and the log, newest first.

import { post, promote, withdraw } from "./actions.js";
import { newest } from "./api.js";
import { basis, button, el, percent, show, table } from "./dom.js";

const ROWS = 50;

const when = (time) => new Date(time).toLocaleString([], { dateStyle: "short", timeStyle: "short" });

const score = (accuracy) => accuracy ? [percent(accuracy.value), el(".muted.small", basis(accuracy))] : "–";

export async function drawHistory() {
  const [models, batches, log] = await Promise.all(["models", "batches", "log"].map((route) => newest(route, ROWS)));
  show("versions", models, () => table(["Version", "Classes", "Old", "New", "", ""], models.map((model) => [
    [el("strong", model.version), el("span.muted", ` ${model.kind}`)],
    model.labels.length,
    score(model.accuracy.old),
    score(model.accuracy.new),
    model.rejected && Object.assign(el("span.pill.bad", "rejected"), { title: model.rejected }),
    model.live ? el("span.pill.good", "live") : model.retired ? el("span.pill", "retired") : button("Promote", () => promote(model.version)),
  ]), "No versions yet."));
  show("batches", batches, () => table(["Batch", "Uploaded", "Images", "Classes", "State", ""], batches.map((batch) => [
    [el("strong", batch.id), el("span.muted", ` ${batch.feedback ? "feedback" : batch.split}`)],
    when(batch.created_at),
    batch.accepted,
    Object.keys(batch.classes).length,
    el(batch.state === "active" ? "span.pill.good" : "span.pill", batch.state),
    el(".row",
      batch.state !== "aside" && button("Withdraw", () => withdraw(batch.id)),
      batch.state !== "active" && button("Retry", () => post(`jobs/${batch.job}/retry`))),
  ]), "No batches yet."));
  show("log", log, () => table(["When and who", "What"], log.map((entry) => [
    el(".small", when(entry.at), el(".muted", entry.actor)),
    [el("strong", entry.action), el(".small", entry.detail)],
  ]), "Nothing has happened yet."));
}
