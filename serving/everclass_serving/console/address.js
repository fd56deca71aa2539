// What is on screen is in the URL, as in #classes/12?q=milk, so that a reload or a link returns to it.

export function address() {
  const [, page, id, query] = location.hash.match(/^#?([^/?]*)\/?([^?]*)\??(.*)$/s);
  return { page, id: Number(id) || null, query: Object.fromEntries(new URLSearchParams(query)) };
}

export function href(page, id = null, query = {}) {
  const given = String(new URLSearchParams(Object.entries(query).filter(([, value]) => value)));
  return `#${page}${id ? `/${id}` : ""}${given && `?${given}`}`;
}

// For filters and the like, which should not each become a step of the Back button.
export function amend(changes) {
  const { page, id, query } = address();
  history.replaceState(null, "", href(page, id, { ...query, ...changes }));
}
