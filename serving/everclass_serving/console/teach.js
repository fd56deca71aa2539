// Uploading: the files, their preview, the confirmation, and a receipt that outlasts a reload.

import { stored } from "./access.js";
import { ask, isOutdated, outdatedNote, refresh } from "./acting.js";
import { forgetAnswers } from "./api.js";
import { followTeaching } from "./candidates.js";
import { labelHint, loadClasses } from "./catalog.js";
import { onErased } from "./changes.js";
import { bar, button, byId, el, fill, folded } from "./dom.js";
import { filesIn, onDrop, onFiles } from "./files.js";
import { readAgain, settled } from "./reading.js";
import { classTable, preview, refusalView, remarks, summary } from "./receipt.js";
import { staged } from "./staged.js";
import { count, quoted } from "./words.js";

const RECEIPT = stored("receipt");

export function startTeaching() {
  byId("label-hint").append(labelHint(byId("label"), "A new class."));
  onDrop("teach-drop", (dropped) => begin(filesIn(dropped)));
  onFiles("folder-input", begin);
  onFiles("files-input", begin);
  onErased(forgetReceipts);
  window.onbeforeunload = (event) => void (document.querySelector("#receipt .busy") && event.preventDefault());
  const last = JSON.parse(sessionStorage.getItem(RECEIPT));
  if (last) byId("receipt").append(el(".ended", receipt(last)));
}

function forgetReceipts() {
  sessionStorage.removeItem(RECEIPT);
  for (const slot of document.querySelectorAll("#receipt > .ended")) (slot.discard?.(), slot.remove());
}

// The label and the tick go with one upload, so they reach no later one, and what is typed meanwhile
// is left alone. Another try takes them as they are then, and calling the upload off puts them back.
function takeFields(options = { label: "", split: "" }) {
  const taken = { ...options, label: byId("label").value.trim() || options.label, split: byId("as-test").checked ? "test" : options.split };
  setFields({ label: "" });
  return taken;
}

function setFields({ label, split }) {
  [byId("label").value, byId("as-test").checked] = [label, split === "test"];
  byId("label").dispatchEvent(new Event("input"));
}

function begin(files) {
  forgetReceipts();
  upload(byId("receipt").appendChild(el("")), Promise.resolve(files).then(staged), takeFields(), settled);
}

// `read` is `settled`, or `readAgain` to begin with the options.
async function upload(slot, pending, options, read) {
  const chosen = ({ label, split }) => `${label && ` as ${quoted(label)}`}${split === "test" ? ", test only" : ""}`;
  let body = null;
  function send(given, plan = null) {
    const what = `${count(body.files.length, "file")}${chosen(given)}`;
    const progress = el("", { ariaHidden: "true" }, bar(0));
    fill(slot, el(".note.busy", el("p", `${plan ? "Storing" : "Reading"} ${what}`), progress));
    const onProgress = (sent) => fill(progress, sent < 1 ? bar(sent) : el(".small", "Sent. The service is checking each image."));
    // A preview says which classes are new, so it needs them as they are now.
    const withClasses = async (answer) => (plan || (forgetAnswers(), await loadClasses()), answer);
    return body.send(given, plan, onProgress).then(withClasses).finally(() => fill(slot));
  }

  slot.className = "";
  try {
    body = await pending;
    slot.discard = body.discard;
    if (!body.files.length) throw new Error("That holds no file.");
    const batch = await agreed(await read(send, options), options, body.files, send);
    if (!batch) {
      if (!byId("label").value && !byId("as-test").checked) setFields(options);
      body.discard();
      return slot.remove();
    }
    fill(slot, receipt(batch));
    remember(batch);
    followTeaching(batch, "after-upload");
  } catch (failure) {
    const again = (how) => () => upload(slot, body, takeFields(options), how);
    fill(slot, refusalView(failure), body?.files.length > 0 && el(".row.wrap.pager",
      el(".grow.small.muted", `${count(body.files.length, "file")}${chosen(options)}`),
      button("Try again", again(settled), "small"), button("Options", again(readAgain), "small")));
  }
  slot.className = "ended";
  refresh();
}

// Resolves to the stored batch, or to null if it is called off.
function agreed(plan, options, files, send, refusal = null) {
  if (!plan) return null;
  const again = (next, why) => agreed(next, options, files, send, why);
  const isTest = plan.split === "test";
  return ask({
    title: isTest ? "Add these test images?" : "Teach these images?",
    body: [refusal && outdatedNote(refusal), preview(plan, options, files)],
    choices: [
      { text: isTest ? "Add" : "Teach", next: () => send(options, plan).catch(async (failure) => (isOutdated(failure) ? again(await send(options), failure) : Promise.reject(failure))) },
      { text: "Options", next: async () => again((await readAgain(send, options)) ?? plan) },
    ],
  });
}

function receipt(batch) {
  const tone = batch.skipped.length || batch.warnings.length || batch.job_warnings.length || !batch.accepted ? "warn" : "good";
  const close = () => {
    sessionStorage.removeItem(RECEIPT);
    fill(view.parentNode);
  };
  const view = el(`.note.${tone}`,
    el(".row.top", el(".grow", el("strong", `Batch ${batch.id}: `), summary(batch, "accepted"), "."), button("Close", close, "small", "Close the receipt")),
    batch.job_warnings.length > 0 ? el(".small", `It came with ${count(batch.job_warnings.length, "warning")}, for which see job ${batch.job}.`)
      : batch.split === "test" && el(".small", "Test only: they score the model, and are never learned."),
    folded(`${count(batch.found.length, "class")} found`, classTable(batch), batch.found.length <= 3),
    remarks(batch));
  return view;
}

function remember(batch) {
  try {
    sessionStorage.setItem(RECEIPT, JSON.stringify(batch));
  } catch {
    sessionStorage.removeItem(RECEIPT); // too large for the tab's storage; History still has the batch
  }
}
