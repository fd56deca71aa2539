// The service's API. XMLHttpRequest, because fetch does not report an upload's progress.

import { el } from "./dom.js";

export const KEY = "everclass-api-key";

const POLL_TIMEOUT_MS = 20_000;
const MAX_PAGE = 1000;
const TRIES_WHEN_BUSY = 5;

const failure = (code, message, status = 0, details = {}) => Object.assign(new Error(message), details, { code, status });

// `harmless` says that the request changes nothing, so a lost answer leaves no doubt.
// A 429 means that nothing was done, so any request waits and is sent again.
export async function call(method, route, { body, harmless = method === "GET", key = sessionStorage.getItem(KEY), tries = TRIES_WHEN_BUSY, ...options } = {}) {
  const stray = key?.match(/[^\x20-\x7e\xa0-\xff]/u);
  if (stray) throw failure("unauthorized", `A key cannot hold the character ${stray[0]} (${codePoint(stray[0])}). Copying from a document may have changed it.`, 401);
  const { request, ending } = await send(method, route, body, key, options);
  if (ending !== "load") throw await noAnswer(ending, body, harmless);
  if (request.status === 429 && tries > 1) {
    await new Promise((resolve) => setTimeout(resolve, 1000 * Math.min(Number(request.getResponseHeader("Retry-After")) || 1, 10)));
    return call(method, route, { body, harmless, key, tries: tries - 1, ...options });
  }
  if (request.status >= 400) throw await refusal(request, harmless);
  if (request.response === null) throw failure("unreadable", `The answer cannot be read: a proxy may have cut or replaced it.${doubt(harmless)}`);
  return request.response;
}

function send(method, route, body, key, { onProgress, blob, timeout = 0 }) {
  const request = new XMLHttpRequest();
  request.open(method, `v1/${route}`);
  Object.assign(request, { responseType: blob ? "blob" : "json", timeout });
  request.setRequestHeader("X-Everclass-Actor", "console");
  if (key) request.setRequestHeader("Authorization", `Bearer ${key}`);
  if (onProgress) request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
  const isJson = body?.constructor === Object;
  if (isJson) request.setRequestHeader("Content-Type", "application/json");
  request.send(isJson ? JSON.stringify(body) : body);
  return new Promise((resolve) => {
    request.onload = request.onerror = request.onabort = request.ontimeout = (event) => resolve({ request, ending: event.type });
  });
}

const codePoint = (character) => `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;

const doubt = (harmless) => (harmless ? "" : " It may or may not have been done: look before you try again.");

async function noAnswer(ending, body, harmless) {
  // A browser reports a file that it cannot read just as it does a broken connection.
  for (const file of body instanceof FormData ? body.values() : body instanceof File ? [body] : []) {
    if (!(await file.slice(0, 1).arrayBuffer().catch(() => null))) {
      return failure("unreadable_file", `${file.name} cannot be read: it was moved or changed since you chose it.`);
    }
  }
  const cause = ending === "timeout" ? "The service takes too long to answer." : "The connection to the service failed.";
  return failure("no_answer", cause + (doubt(harmless) || " Check your network, and that the service is running."));
}

async function refusal({ response, status, statusText }, harmless) {
  const body = response instanceof Blob ? await new Response(response).json().catch(() => null) : response;
  if (status === 401) return failure("unauthorized", "The service refused the key.", status);
  if (body?.error?.message) return failure(body.error.code, body.error.message, status, body.error);
  return failure("unexplained", `The service, or a proxy before it, answered ${`${status} ${statusText}`.trim()}.${status >= 500 ? doubt(harmless) : ""}`, status);
}

export const get = (route) => call("GET", route, { timeout: POLL_TIMEOUT_MS });

const answers = new Map();

// For what is large and seldom changes. The poll forgets it all whenever something has happened.
export function cached(route) {
  if (!answers.has(route)) {
    const answer = get(route);
    answers.set(route, answer);
    answer.catch(({ status }) => status === 404 || answers.delete(route));
  }
  return answers.get(route);
}

export const forgetAnswers = () => answers.clear();

// A source for a paged list: the first `limit` items, however many requests that takes.
export const pages = (route, read = cached) => async (limit) => {
  const items = [];
  for (let from = ""; ; ) {
    const page = await read(`${route}${route.includes("?") ? "&" : "?"}limit=${Math.min(limit - items.length, MAX_PAGE)}${from}`);
    items.push(...page.items);
    if (!page.next || items.length >= limit) return { ...page, items };
    from = `&cursor=${encodeURIComponent(page.next)}`;
  }
};

// These are numbered without gaps, so the newest one's number is their total.
export const newest = (route, read) => async (limit) => {
  const page = await pages(`${route}?order=newest`, read)(limit);
  return { ...page, total: page.items[0]?.id ?? page.items[0]?.version ?? 0 };
};

export function save(blob, name) {
  const link = el("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
