// Polls the service, and draws the header and whichever page is open.

import { address } from "./address.js";
import { forgetAnswers, get, KEY } from "./api.js";
import { drawCandidates } from "./candidates.js";
import { loadClasses } from "./catalog.js";
import { drawClasses, enterClasses, startClasses } from "./classes.js";
import { byId, el, focus, oneAtATime, show } from "./dom.js";
import { startFiles } from "./files.js";
import { heldBanner } from "./held.js";
import { drawHistory } from "./history.js";
import { drawOverview, startOverview } from "./overview.js";
import { drawReview } from "./review.js";
import { signIn, signOut } from "./signing.js";
import { rollBack, setPaused } from "./switching.js";
import { startTeaching } from "./teach.js";
import { drawTrust, startTrust } from "./trust.js";
import { startTrying } from "./try.js";
import { count, message, note, someOf } from "./words.js";

const PAGES = { overview: drawOverview, review: drawReview, classes: drawClasses, trust: drawTrust, history: drawHistory };
const [BUSY_MS, IDLE_MS, STALE_MS] = [1000, 3000, 15_000];

let page = null;
let paused = false;
let seen = null; // what had happened when the cached answers were fetched
let round = null; // of polling; resolving it starts the next at once

function enter() {
  const before = page;
  page = Object.hasOwn(PAGES, address().page) && !document.body.classList.contains("try-only") ? address().page : "overview";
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
  round?.resolve();
}

// Resolves to whether work is under way. A round that a later one has overtaken draws nothing.
async function poll(own) {
  const [status, log] = await Promise.all([get("status"), get("log?order=newest&limit=1")]);
  // Not every feedback is logged, so the answers also age.
  const happened = JSON.stringify([status, log.items, Math.floor(Date.now() / STALE_MS)]);
  if (own !== round) return false;
  if (happened !== seen) forgetAnswers();
  seen = happened;
  const [latest, held] = await Promise.all([status.live_version && get(`console/versions?cursor=${status.live_version}&limit=1`), heldBanner(), loadClasses()]);
  if (own !== round) return false;
  const live = latest?.items[0] ?? null;
  drawFrame(status, live, page !== "review" && held);
  drawCandidates(status);
  let problem = null;
  const pending = await PAGES[page]({ status, live }).catch((failure) => void (problem = failure.message));
  if (own === round) show("page-problem", problem, () => problem && note("bad", `${problem} This page may be out of date.`));
  return pending || status.open_jobs > 0;
}

function drawFrame(status, live, held) {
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
    held,
  ]);
  const device = status.processor ?? status.provider?.replace("ExecutionProvider", "");
  const facts = [
    status.serving_version && `Serving version ${status.serving_version} in ${status.precision}, with ${status.engine} on ${device}.`,
    status.precision_reason,
    `${count(status.workers, "worker")}, ${count(status.open_jobs, "open job")}.`,
  ].filter(Boolean);
  show("service", facts, () => facts.map((fact) => el("", message(fact))));
}

const showState = (text, tone) => Object.assign(byId("state"), { textContent: text, className: `pill ${tone}` });

const showBanners = (texts, tone = "warn") => show("banners", texts, () => texts.filter(Boolean).map((text) => note(tone, text)));

// Resolves to whether polling should go on.
async function handle(failure) {
  if (failure.code === "classify_only") {
    document.body.className = "empty try-only";
    byId("try-card").hidden = false;
    enter();
    showState("Classify key", "");
    showBanners(["This key can classify and give feedback, but not teach or manage."], "");
    return false;
  }
  if (failure.status === 401) {
    showState("Signed out", "");
    byId("sign-out").hidden = true;
    await signIn(failure);
    round.resolve();
  } else {
    showState(failure.code === "no_answer" ? "Not connected" : "Not up to date", "bad");
    showBanners([`${failure.message} What you see may be out of date.`], "bad");
  }
  return true;
}

for (const start of [startFiles, startTeaching, startTrying, startOverview, startClasses, startTrust]) start();
byId("pause").onclick = oneAtATime(byId("pause"), () => setPaused(!paused));
byId("rollback").onclick = oneAtATime(byId("rollback"), rollBack);
byId("sign-out").onclick = signOut;
byId("skip").onclick = () => focus(byId("page-name"));
window.onhashchange = enter;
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
    if (!(await handle(failure))) break;
  }
  await Promise.race([round.promise, new Promise((resolve) => setTimeout(resolve, busy ? BUSY_MS : IDLE_MS))]);
}
