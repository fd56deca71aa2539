// Comparing and scoring versions, and the threshold for accepted answers.

import { act, refresh } from "./acting.js";
import { address, amend } from "./address.js";
import { call, get, newest } from "./api.js";
import { noLongerKept, onErased } from "./changes.js";
import { byId, el, fill, oneAtATime, show } from "./dom.js";
import { evidenceView } from "./figures.js";
import { formOf, onFiles } from "./files.js";
import { classifyAll } from "./predictions.js";
import { queryOf, settled } from "./reading.js";
import { refusalView } from "./receipt.js";
import { drawSpotChecks } from "./spot_checks.js";
import { drawTrial } from "./trial.js";
import { describeVersion } from "./versions.js";
import { note, percent } from "./words.js";

const [NONE, OLDER] = ["none", "older"];

const confidence = el("input", { type: "number", min: 0, max: 100, step: "any", defaultValue: 90, required: true, ariaLabel: "Confidence in percent" });
confidence.style.width = "96px";

let offered = 20;
let examined = null; // the versions that the evidence on screen is about
let compared = null; // if that is a comparison: the catalog's revision then, and the kept images that it shows
let revision = null;
let threshold = null;

export async function drawTrust({ live, status, changes }) {
  let versions;
  ({ revision } = changes);
  [threshold, versions] = await Promise.all([get("threshold"), newest("console/versions")(offered), drawSpotChecks({ live, status })]);
  show("promise", threshold, () => promiseNote(threshold));
  if (threshold.precision) byId("precision").defaultValue = Number((100 * threshold.precision).toFixed(4));
  byId("threshold-off").hidden = !threshold.precision && threshold.confidence === null;
  if (threshold.confidence !== null) confidence.defaultValue = Number((100 * threshold.confidence).toFixed(4));
  byId("examine").hidden = byId("classify-card").hidden = !live;
  byId("nothing-to-examine").hidden = Boolean(live);
  if (live && address().page === "trust") offerVersions(versions, live.version);
  const shown = compared;
  if (shown && (shown.revision !== revision || (await noLongerKept(shown.kept)).size) && shown === compared) compare();
  await drawTrial(versions.items.filter((each) => each.state !== "retired"));
  return threshold.pending;
}

function promiseNote({ precision, confidence: floor, promise, version, is_in_force: inForce }) {
  if (!inForce) return note("busy", "A worker is working out the threshold.");
  if (promise) return note(promise.verdict === "promised" && promise.coverage > 0 ? "good" : "warn", `Version ${version}: ${promise.message}`);
  if (floor !== null) return el("p.muted", `An answer that is not unknown is accepted from a confidence of ${percent(floor)}.`);
  return el("p.muted", precision ? "Each version will work out its own threshold." : "The default floor holds: an answer that is not unknown is accepted from a confidence of 80%, or more beside a class of few photos.");
}

function offerVersions({ items, next }, live) {
  const kept = items.filter((each) => each.state !== "retired");
  const { version = String(live), against = String(version === String(live) ? kept.find((each) => each.version !== live)?.version ?? NONE : live) } = address().query;
  for (const [id, chosen] of Object.entries({ version, against })) {
    const options = new Map([...(id === "against" ? [[NONE, "No other"]] : []), ...kept.map((row) => [String(row.version), describeVersion(row)])]);
    if (!options.has(chosen)) options.set(chosen, chosen);
    if (next) options.set(OLDER, "List older versions…");
    show(id, [...options], () => [...options].map(([value, text]) => new Option(text, value)));
    if (byId(id).value !== chosen) byId(id).value = chosen;
  }
  dropStaleEvidence();
}

const chosenVersions = () => ({ version: byId("version").value, against: byId("against").value });

function dropStaleEvidence() {
  if (examined !== JSON.stringify(chosenVersions())) dropEvidence();
}

function dropEvidence() {
  compared = null;
  fill(byId("evidence"));
}

const compare = () => examine((version, against) => call("GET", `models/${version}/compare?against=${against || version}`));

// Each request gets a new element, so a late reply can only fill one that has left the page.
async function examine(request, files) {
  const { version, against } = chosenVersions();
  amend({ version, against }); // or a new live version would change them under the figures
  examined = JSON.stringify({ version, against });
  const slot = el("", note("busy", "Classifying the images"));
  const began = revision;
  compared = null;
  fill(byId("evidence"), slot);
  try {
    const found = await request(version, against === NONE ? "" : against);
    fill(slot, evidenceView(found, { files }));
    if (slot.isConnected && !files) compared = { revision: began, kept: found.traffic?.images.map((each) => each.id) ?? [] };
  } catch (failure) {
    fill(slot, refusalView(failure));
  }
}

// It says what was asked for. Whether that can be had is the worker's verdict, under the form.
function setThreshold(wanted) {
  const former = threshold.precision ? { precision: threshold.precision } : threshold.confidence === null ? null : { confidence: threshold.confidence };
  const put = (body) => (body ? call("PUT", "threshold", { body }) : call("DELETE", "threshold"));
  return act(async () => {
    await put(wanted);
    const text = wanted ? "The threshold is set. What it comes to is shown under its form." : "The default floor holds again.";
    return { text, undo: async () => (await put(former), "The threshold is as it was.") };
  });
}

export function startTrust() {
  for (const select of [byId("version"), byId("against")]) {
    select.onchange = () => {
      if (select.value === OLDER) offered *= 4;
      else amend(chosenVersions());
      dropStaleEvidence();
      refresh();
    };
  }
  onErased(() => (compared ? fill(byId("evidence")) : dropEvidence())); // a comparison is then made again
  byId("compare").onclick = compare;
  onFiles("evaluate-input", (files) => examine((version, against) => settled(
    (options) => call("POST", `models/${version}/evaluate?${queryOf({ ...options, against })}`, { body: formOf(files), harmless: true }), {}), files));
  onFiles("classify-input", (files) => act(() => classifyAll(files, byId("classifying"))));
  const share = (input) => Number((input.valueAsNumber / 100).toFixed(6));
  byId("threshold-form").onsubmit = oneAtATime(byId("threshold-set"), () => setThreshold({ precision: share(byId("precision")) }));
  const [apply, plain] = [el("button", "Use this floor"), el("form.row.wrap.heading.manages")];
  byId("threshold-form").prepend("Precision");
  byId("threshold-form").after(fill(plain, "Or confidence", confidence, "%", apply));
  plain.onsubmit = oneAtATime(apply, () => setThreshold({ confidence: share(confidence) }));
  byId("threshold-off").onclick = oneAtATime(byId("threshold-off"), () => setThreshold(null));
}
