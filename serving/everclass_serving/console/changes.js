// Noticing what has gone, whoever took it away. An "erased" event carries the images' ids.

import { stored } from "./access.js";
import { call, get } from "./api.js";

const ERASURES = stored("erasures");
const MAX_NAMED = 10_000;

export async function followChanges() {
  const seen = sessionStorage.getItem(ERASURES);
  const changes = await get(`console/changes${seen === null ? "" : `?erasures=${seen}`}`);
  if (sessionStorage.getItem(ERASURES) === seen) {
    sessionStorage.setItem(ERASURES, changes.erasures);
    if (changes.erased.length) document.dispatchEvent(new CustomEvent("erased", { detail: changes.erased }));
  }
  return changes;
}

export const onErased = (forget) => document.addEventListener("erased", ({ detail }) => forget(detail));

// Those of the ids that are no longer kept for review.
export const noLongerKept = async (ids) =>
  new Set(ids.length ? await call("POST", "console/gone", { body: { images: ids.slice(0, MAX_NAMED) }, harmless: true }) : []);
