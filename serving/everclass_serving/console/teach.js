// Uploading: a dry run, its preview, the upload, and a receipt that outlasts a reload.

import { ask, refresh } from "./acting.js";
import { call } from "./api.js";
import { followTeaching } from "./candidates.js";
import { labelHint } from "./catalog.js";
import { bar, button, byId, el, fill, folded } from "./dom.js";
import { filesIn, formOf, onDrop, onFiles } from "./files.js";
import { queryOf, readAgain, settled } from "./reading.js";
import { classTable, preview, remarks, summary } from "./receipt.js";
import { count, note, quoted } from "./words.js";

const RECEIPT = "everclass-receipt";

export function startTeaching() {
  byId("label-hint").append(labelHint(byId("label"), "A new class."));
  onDrop("teach-drop", (dropped) => begin(filesIn(dropped)));
  onFiles("folder-input", begin);
  onFiles("files-input", begin);
  window.onbeforeunload = (event) => void (document.querySelector("#receipt .busy") && event.preventDefault());
  const last = JSON.parse(sessionStorage.getItem(RECEIPT));
  if (last) byId("receipt").append(el(".ended", receipt(last)));
}

export function forgetReceipts() {
  sessionStorage.removeItem(RECEIPT);
  for (const slot of document.querySelectorAll("#receipt > .ended")) slot.remove();
}

// The label and the tick go with these files at once. So they reach no later upload, whatever
// becomes of this one, and what is typed meanwhile is left alone.
function begin(files) {
  const [label, asTest] = [byId("label"), byId("as-test")];
  const options = { label: label.value.trim(), split: asTest.checked ? "test" : "" };
  [label.value, asTest.checked] = ["", false];
  label.dispatchEvent(new Event("input"));
  forgetReceipts();
  upload(byId("receipt").appendChild(el("")), files, options, settled);
}

// `read` is `settled`, or `readAgain` to begin with the options.
async function upload(slot, pending, options, read) {
  const chosen = ({ label, split }) => `${label && ` as ${quoted(label)}`}${split === "test" ? ", test only" : ""}`;
  let files = [];
  async function send(given, dryRun = true) {
    const what = `${count(files.length, "file")}${chosen(given)}`;
    const [doing, progress] = [el("p", `${dryRun ? "Reading" : "Uploading"} ${what}`), el("", { ariaHidden: "true" }, bar(0))];
    fill(slot, el(".note.busy", doing, progress));
    const onProgress = (sent) => fill(progress, sent < 1 ? bar(sent) : el(".small", "Sent. The service is checking each image."));
    const request = call("POST", `batches?${queryOf({ ...given, dry_run: dryRun })}`, { body: formOf(files), onProgress, harmless: dryRun });
    return request.finally(() => fill(slot));
  }

  slot.className = "";
  try {
    files = await pending;
    if (!files.length) throw new Error("That holds no file.");
    if (!(await agreed(await read(send, options), options, files, send))) return slot.remove();
    const batch = await send(options, false);
    fill(slot, receipt(batch));
    remember(batch);
    followTeaching(batch, "after-upload");
  } catch (failure) {
    const again = (how) => () => upload(slot, files, options, how);
    fill(slot, note("bad", failure.message), files.length > 0 && el(".row.wrap.pager",
      el(".grow.small.muted", `${count(files.length, "file")}${chosen(options)}`),
      button("Try again", again(settled), "small"), button("Options", again(readAgain), "small")));
  }
  slot.className = "ended";
  refresh();
}

async function agreed(first, options, files, send) {
  for (let batch = first; batch; ) {
    const isTest = batch.split === "test";
    const answer = await ask({
      title: isTest ? "Add these test images?" : "Teach these images?",
      body: preview(batch, options, files),
      choices: [
        { text: isTest ? "Add" : "Teach", next: () => true },
        { text: "Options", next: async () => (await readAgain(send, options)) ?? batch },
      ],
    });
    if (answer === true) return true;
    batch = answer;
  }
  return false;
}

function receipt(batch) {
  const tone = batch.skipped.length || batch.warnings.length || !batch.accepted ? "warn" : "good";
  const close = () => {
    sessionStorage.removeItem(RECEIPT);
    fill(view.parentNode);
  };
  const view = el(`.note.${tone}`,
    el(".row.top", el(".grow", el("strong", `Batch ${batch.id}: `), summary(batch, "accepted"), "."), button("Close", close, "small", "Close the receipt")),
    batch.split === "test" && el(".small", "Test only: they score the model, and are never learned."),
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
