// What an operator can do, each with its question. All end in an "acted" event.

import { call, thumbnail } from "./api.js";
import { ask, el } from "./dom.js";

async function attempt(action) {
  let error = null;
  try {
    await action();
  } catch (failure) {
    error = failure.message;
  }
  document.dispatchEvent(new CustomEvent("acted", { detail: error }));
}

export const post = (route) => attempt(() => call("POST", route));

async function confirmed(title, text, choice, method, route, body) {
  if (await ask({ title, body: el("p", text), choices: [choice] })) {
    await attempt(() => call(method, route, { body }));
  }
}

export const rollBack = () => attempt(async () => {
  const plan = await call("POST", "models/rollback?dry_run=true");
  const lost = plan.lost_classes.length ? `It does not know: ${plan.lost_classes.join(", ")}.` : "No class is lost.";
  const body = [el("p", lost), el("p.muted", `Batch ${plan.lost_batches.join(", ")} is set aside, and can be retried.`)];
  if (await ask({ title: `Return to version ${plan.version}?`, body, choices: ["Roll back"] })) {
    await call("POST", "models/rollback");
  }
});

export const promote = (version) => confirmed(
  `Make version ${version} live?`, "This skips the gate. Batches that it lacks are set aside.",
  "Promote", "POST", `models/${version}/promote`);

export const withdraw = (batch) => confirmed(
  `Withdraw batch ${batch}?`, "Its images stop being used, and later batches stay. You can retry it.",
  "Withdraw", "POST", `batches/${batch}/withdraw`);

export const rebuild = () => confirmed(
  "Learn everything afresh?", "The live version keeps serving, and is replaced only if the new one passes the gate.",
  "Rebuild", "POST", "rebuild");

export const merge = (source, target) => confirmed(
  `Merge “${source.label}” into “${target.label}”?`, "They become one class for good: a rollback does not part them.",
  "Merge", "POST", `classes/${source.id}/merge`, { into: target.id });

export const remove = (item) => confirmed(
  `Remove “${item.label}”?`,
  "It is no longer predicted, and only a new upload brings it back. A trained backbone keeps what it learned until a rebuild.",
  "Remove", "DELETE", `classes/${item.id}`);

export async function rename(item) {
  const input = { value: item.label, required: true, ariaLabel: "New label" };
  const answer = await ask({ title: "Rename the class", input, choices: ["Rename"] });
  if (answer) await attempt(() => call("PATCH", `classes/${item.id}`, { body: { label: answer.value } }));
}

export async function chooseMerge(source, classes) {
  const input = { suggestLabels: true, required: true, ariaLabel: "The other class" };
  const answer = await ask({ title: `Merge “${source.label}” into`, input, choices: ["Next"] });
  if (!answer) return;
  await attempt(() => {
    const target = classes.find((each) => each.label.toLowerCase() === answer.value.trim().toLowerCase());
    if (!target) throw new Error(`No class is called “${answer.value}”: pick one from the list.`);
    return merge(source, target);
  });
}

export async function editImage(id, label) {
  const answer = await ask({
    title: "Correct this image",
    body: el("p", thumbnail(id, label, "large")),
    input: { value: label, suggestLabels: true, ariaLabel: "Its label" },
    choices: ["Relabel", "Delete"],
  });
  if (!answer) return;
  const relabel = answer.choice === "Relabel";
  await attempt(() => call(relabel ? "PATCH" : "DELETE", `images/${id}`, { body: relabel ? { label: answer.value } : null }));
}
