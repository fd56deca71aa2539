// Polls the service, and draws the header and whichever page is open.

import { caller, consoleOf, forgetCaller, loadCaller, may } from "./access.js";
import { address } from "./address.js";
import { forgetAnswers, get, KEY } from "./api.js";
import { drawCandidates } from "./candidates.js";
import { loadClasses } from "./catalog.js";
import { followChanges } from "./changes.js";
import { drawClasses, enterClasses, startClasses } from "./classes.js";
import { drawClassifiers, loadClassifiers } from "./classifiers.js";
import { byId, el, focus, oneAtATime, show } from "./dom.js";
import { startFiles } from "./files.js";
import { heldBanner } from "./held.js";
import { drawHistory } from "./history.js";
import { drawKeys } from "./keys.js";
import { drawOverview, startOverview } from "./overview.js";
import { drawReview } from "./review.js";
import { signIn, signOut } from "./signing.js";
import { rollBack, setPaused } from "./switching.js";
import { startTeaching } from "./teach.js";
import { trialBanner } from "./trial.js";
import { drawTrust, startTrust } from "./trust.js";
import { startTrying } from "./try.js";
import { count, message, note, someOf } from "./words.js";

const drawService = async ({ status }) => void (await Promise.all([drawClassifiers(status), drawKeys()]));

const PAGES = { overview: drawOverview, review: drawReview, classes: drawClasses, trust: drawTrust, history: drawHistory, service: drawService };
const [BUSY_MS, IDLE_MS, STALE_MS] = [1000, 3000, 15_000];

let page = null;
let paused = false;
let seen = null; // what had happened when the cached answers were fetched
let round = null; // of polling; resolving it starts the next at once

function enter() {
  const before = page;
  const wanted = address().page;
  page = Object.hasOwn(PAGES, wanted) && (!caller || (wanted === "service" ? caller.owner : may("read"))) ? wanted : "overview";
  for (const name of Object.keys(PAGES)) byId(`${name}-page`).hidden = name !== page;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${page}` ? "page" : null;
  byId("page-name").textContent = document.querySelector("nav [aria-current]").textContent;
  document.title = `${byId("page-name").textContent} · Everclass`;
  if (before && before !== page) {
    scrollTo(0, 0);
    for (const done of document.querySelectorAll("#outcome .good")) done.remove();
    if (!document.activeElement.closest("nav, dialog")) focus(byId("page-name"));
  }
  if (page === "classes") enterClasses();
}

// The page is worth drawing without it.
const optional = (request) => request.catch(() => null);

// Resolves to whether work is under way. A round that a later one has overtaken draws nothing.
async function poll(own) {
  if (!may("read")) {
    await loadCaller(); // for a key that cannot read, this is all that tells of its revocation
    enter();
    if (!may("read")) return drawTryOnly();
  }
  const [status, changes] = await Promise.all([get("status"), followChanges()]);
  // Traffic and other classifiers change things without a trace here, so the answers also age.
  const happened = JSON.stringify([status, changes, Math.floor(Date.now() / STALE_MS)]);
  if (own !== round) return false;
  if (happened !== seen) forgetAnswers();
  seen = happened;
  const [latest, held, trial] = await Promise.all([status.live_version && get(`console/versions?cursor=${status.live_version}&limit=1`), heldBanner(), optional(trialBanner()), loadClasses(), optional(loadClassifiers())]);
  if (own !== round) return false;
  const live = latest?.items[0] ?? null;
  drawFrame(status, live, [page !== "review" && held, page !== "trust" && trial]);
  drawCandidates(status);
  let problem = null;
  const pending = await PAGES[page]({ status, live, changes }).catch((failure) => void (problem = failure.message));
  if (own === round) show("page-problem", problem, () => problem && note("bad", `${problem} This page may be out of date.`));
  return pending || status.open_jobs > 0;
}

function drawTryOnly() {
  document.body.className = "empty try-only";
  byId("try-card").hidden = false;
  showState(may("feedback") ? "Feedback key" : "Classify key", "");
  showBanners([`This key can classify${may("feedback") ? " and give feedback" : ""}, but not teach or manage.`], "");
}

function drawFrame(status, live, notices) {
  ({ paused } = status);
  document.body.className = live ? "" : "empty";
  showState(...(live ? [`Version ${live.version} is live`, "good"] : ["No model yet", ""]));
  Object.assign(byId("pause"), { hidden: !live && !paused, textContent: paused ? "Resume" : "Pause" });
  byId("rollback").hidden = !live;
  showBanners([
    paused && "Paused: new versions wait until you promote them or resume.",
    !status.workers && "No worker is running, so nothing is learned. Start one with `everclass worker`.",
    status.load_error,
    status.weak_classes.length > 0 && `Weak: ${someOf(status.weak_classes)}. The Classes page says why.`,
    ...notices,
  ]);
  byId("reads-only").hidden = may("manage");
  const device = status.processor ?? status.provider?.replace("ExecutionProvider", "");
  const facts = [
    status.serving_version && `Serving version ${status.serving_version} in ${status.precision}, with ${status.engine} on ${device}.`,
    status.precision_reason,
    `${count(status.workers, "worker")}, ${count(status.open_jobs, "open job")}.`,
  ].filter(Boolean);
  show("facts", facts, () => facts.map((fact) => el("", message(fact))));
}

const showState = (text, tone) => Object.assign(byId("state"), { textContent: text, className: `pill ${tone}` });

const showBanners = (texts, tone = "warn") => show("banners", texts, () => texts.filter(Boolean).map((text) => note(tone, text)));

async function handle(failure) {
  if (failure.status === 401 || failure.status === 403) forgetCaller();
  if (failure.status === 401) {
    showState("Signed out", "");
    byId("sign-out").hidden = true;
    await signIn(failure);
    round.resolve();
  } else if (failure.code === "other_classifier" || failure.code === "no_such_classifier") {
    showElsewhere(failure);
  } else {
    showState(failure.code === "no_answer" ? "Not connected" : "Not up to date", "bad");
    showBanners([`${failure.message} What you see may be out of date.`], "bad");
  }
}

// The service names a key's own classifiers when it refuses another.
function showElsewhere({ code, message: text }) {
  const own = code === "other_classifier" ? [...text.matchAll(/\/classifiers\/([^\s,]+)/g)].map(([, name]) => name) : [];
  if (own.length && location.pathname === consoleOf()) return location.replace(consoleOf(own[0]) + location.hash);
  document.body.className = "loading";
  showState("No classifier", "");
  show("banners", text, () => el(".note.warn", el("p", code === "other_classifier" ? "This key is not for this classifier." : "There is no such classifier. It may have been deleted."),
    el(".row.wrap", (own.length ? own : [null]).map((name) => el("a.button", { href: consoleOf(name) }, `Go to ${name ?? "the default one"}`)))));
}

for (const start of [startFiles, startTeaching, startTrying, startOverview, startClasses, startTrust]) start();
byId("pause").onclick = oneAtATime(byId("pause"), () => setPaused(!paused));
byId("rollback").onclick = oneAtATime(byId("rollback"), rollBack);
byId("sign-out").onclick = signOut;
byId("skip").onclick = () => focus(byId("page-name"));
window.onhashchange = () => (enter(), round.resolve());
document.onvisibilitychange = () => round.resolve();
document.addEventListener("changed", () => {
  seen = null;
  round.resolve();
});
enter();

for (;;) {
  round = Promise.withResolvers();
  byId("sign-out").hidden = sessionStorage.getItem(KEY) === null;
  let busy = false;
  try {
    if (!document.hidden) busy = await Promise.race([poll(round), round.promise]);
  } catch (failure) {
    await handle(failure);
  }
  await Promise.race([round.promise, new Promise((resolve) => setTimeout(resolve, busy ? BUSY_MS : IDLE_MS))]);
}
