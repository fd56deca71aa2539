// Thumbnails. They are fetched by script, since an <img> cannot send the key.

import { call, pages } from "./api.js";
import { el, fill } from "./dom.js";
import { listOf } from "./list.js";

const [AT_A_TIME, REMEMBERED, RETRY_MS] = [4, 600, 5000];

// A browser opens six connections, and polls and actions must not queue behind a page of pictures.
const lanes = Array.from({ length: AT_A_TIME }, () => Promise.resolve());
const fetched = new Map();

function fetchPicture(route) {
  if (!fetched.has(route)) {
    const blob = lanes.shift().then(() => call("GET", route, { blob: true, timeout: 30_000 }));
    lanes.push(blob.catch(() => fetched.delete(route)));
    fetched.set(route, blob);
    if (fetched.size > REMEMBERED) fetched.delete(fetched.keys().next().value);
  }
  return fetched.get(route);
}

export const forgetPictures = () => fetched.clear();

async function decoded(blob) {
  const image = el("img", { alt: "", src: URL.createObjectURL(blob) });
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  return image;
}

// It holds its place while `load` runs, and says why if no picture comes.
function frame(load, name, size) {
  const node = el(`span.thumb.${size}`, { role: "img", ariaLabel: name });
  const attempt = () => load().then(
    (image) => Object.assign(fill(node, image), { title: "" }),
    (failure) => {
      fill(node, failure.status === 404 ? "gone" : "no picture").title = failure.message;
      if (failure.code === "no_answer" || failure.status >= 429) setTimeout(() => node.isConnected && attempt(), RETRY_MS);
    });
  attempt();
  return node;
}

const under = (route) => (id, name, size = "") => frame(() => fetchPicture(`${route}/${id}/thumbnail`).then(decoded), name, size);

export const [thumbnail, keptThumbnail] = ["images", "review"].map(under);

export const tickable = (id, at, checked, size) =>
  el("label.tick", el("input", { type: "checkbox", checked, value: id, tabIndex: at ? -1 : 0 }), keptThumbnail(id, `Image ${at + 1}`, size));

// Makes a grid of tickable pictures one stop for Tab, however many it has.
export function withArrowKeys(grid) {
  const boxes = () => [...grid.querySelectorAll("input")];
  grid.addEventListener("focusin", ({ target }) => boxes().forEach((box) => (box.tabIndex = box === target ? 0 : -1)));
  grid.onkeydown = (event) => {
    const all = boxes();
    const across = all.filter((box) => box.parentNode.offsetTop === all[0].parentNode.offsetTop).length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
    if (!step) return;
    event.preventDefault();
    all[all.indexOf(event.target) + step]?.focus();
  };
  return grid;
}

export const givenPicture = (src, name, size = "") => frame(async () => el("img", { alt: "", src }), name, size);

// The service reads formats that a browser does not, such as HEIC and TIFF.
export const localPicture = (file, size = "") => frame(
  () => decoded(file).catch(() => call("POST", "console/thumbnail", { body: file, blob: true, harmless: true }).then(decoded)), file.name, size);

// A few of a class's images, as an illustration. `draw` makes each from its id and a name.
export function samples(classId, label, { many = 4, except = null, draw = thumbnail } = {}) {
  const some = async () => {
    const { items } = await pages(`classes/${classId}/images`)(many + 1);
    return { items: items.filter((each) => each.id !== except).slice(0, many) };
  };
  return listOf(some, { layout: "thumbs", empty: "No image in use.", row: (image) => draw(image.id, `${label}: ${image.name}`) });
}

// Each side is [caption, pictures].
export const sideBySide = (...sides) => el(".sides", sides.map(([caption, pictures]) => el("figure", el("figcaption.small", caption), pictures)));
