// Whose key this is, what it may do, and where each classifier's console is.

import { get } from "./api.js";

const GRANTS = { classify: [], feedback: ["feedback"], read: ["read"], manage: ["feedback", "read", "manage"] };
const ROOT = location.pathname.replace(/classifiers\/[^/]+\/$/, "");

export let caller = null;

export const may = (what) => Boolean(caller && GRANTS[caller.role].includes(what));

// The style sheet hides what the role cannot use.
export async function loadCaller() {
  caller = await get("console/caller");
  Object.assign(document.body.dataset, { role: caller.role, owner: caller.owner });
}

export const forgetCaller = () => (caller = null);

export const consoleOf = (name = null) => (name ? `${ROOT}classifiers/${encodeURIComponent(name)}/` : ROOT);

// A name in the tab's storage, which the consoles of all classifiers share.
export const stored = (name) => `everclass-${name}:${location.pathname}`;
