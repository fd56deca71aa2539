// The API key, which the tab keeps only once the service has taken it.

import { ask } from "./acting.js";
import { call, KEY } from "./api.js";
import { el, field } from "./dom.js";
import { note } from "./words.js";

export function signIn(refusal) {
  const hadKey = sessionStorage.getItem(KEY) !== null;
  sessionStorage.removeItem(KEY);
  const input = el("input", { type: "password", required: true, autocomplete: "current-password" });
  async function run() {
    const key = input.value.trim();
    await call("GET", "console/caller", { key }).catch((failure) => failure.code === "other_classifier" || Promise.reject(failure));
    sessionStorage.setItem(KEY, key);
  }
  return ask({
    title: "Sign in",
    body: [hadKey && note("warn", refusal.message), el("p", "This service needs an API key. The tab keeps it until you sign out or close it."), field("API key", input)],
    choices: [{ text: "Sign in", run }],
    cancel: null,
  });
}

export function signOut() {
  for (const name of Object.keys(sessionStorage)) if (name.startsWith("everclass-")) sessionStorage.removeItem(name);
  location.reload();
}
