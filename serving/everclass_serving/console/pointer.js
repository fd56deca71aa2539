// A click lands only on what has been under the pointer long enough to be seen.
//
// After a click, or when a list or a dialog puts another button under the pointer, a small unseen
// shield lies there for a moment. So the second half of a double click hits nothing.

export const SETTLING_MS = 800;
const RADIUS = { mouse: 12, other: 28 };

const shield = Object.assign(document.createElement("div"), { className: "shield", onmousedown: (event) => event.preventDefault() });
let pointer = null;
let timer = null;

function raise() {
  const radius = RADIUS[pointer.pointerType] ?? RADIUS.other;
  const [left, top, width] = [pointer.clientX - radius, pointer.clientY - radius, 2 * radius].map((pixels) => `${pixels}px`);
  Object.assign(shield.style, { left, top, width, height: width });
  clearTimeout(timer);
  timer = setTimeout(() => (shield.remove(), (timer = null)), SETTLING_MS);
  keepOnTop();
}

// Outside an open dialog it would be inert.
const keepOnTop = () => timer && ([...document.querySelectorAll("dialog")].at(-1) ?? document.body).append(shield);

function buttonUnderPointer() {
  const found = pointer && document.elementsFromPoint(pointer.clientX, pointer.clientY).find((node) => node.localName === "button");
  return found && JSON.stringify([found.closest("[data-key]")?.dataset.key, found.closest("dialog")?.ariaLabel, found.textContent]);
}

// Makes a change that may move buttons.
export function steadily(change) {
  const before = buttonUnderPointer();
  change();
  const after = buttonUnderPointer();
  if (after && after !== before) raise();
  else keepOnTop();
}

for (const type of ["pointermove", "pointerdown"]) addEventListener(type, (event) => (pointer = event), true);
addEventListener("click", ({ detail, target }) => detail > 0 && pointer && target.closest("button") && raise(), true);
