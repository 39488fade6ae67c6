// Puts the reader in their place once a view has loaded: where they were, or else where the view points.

/** The shares of the window's height at which a row is sought to mark a place. */
const HEIGHTS = [0.2, 0.25, 0.4, 0.6];
/** A page has settled once its height has stood for so many frames. */
const FRAMES = { still: 3, most: 20 };

/** @param {Element | null | undefined} element */
function rowInSight(element) {
  const row = element?.closest("[data-key]");
  const box = row?.getBoundingClientRect();
  return box && box.bottom > 0 && box.top < innerHeight ? row : null;
}

/** @returns {Place} */
export function placeNow() {
  const focused = document.activeElement;
  const others = HEIGHTS.map((it) => document.elementFromPoint(innerWidth / 3, it * innerHeight));
  const row = [focused, ...others].map(rowInSight).find(Boolean);
  return {
    scrollY,
    key: row?.getAttribute("data-key"),
    top: row?.getBoundingClientRect().top ?? 0,
    link: focused?.closest("main") ? focused.getAttribute("href") : null,
    field: focused?.closest("main form") ? focused.getAttribute("name") : null,
  };
}

/**
 * @param {string} attribute
 * @param {string | null | undefined} value
 */
function find(attribute, value) {
  const found = value && document.querySelector(`main [${attribute}="${CSS.escape(value)}"]`);
  return found instanceof HTMLElement ? found : null;
}

export function focusHeading() {
  document.querySelector("h1")?.focus({ preventScroll: true });
}

/**
 * Rows that are out of sight have only a guessed height, so it scrolls again until they are all drawn.
 * @param {() => void} scroll
 */
export async function settle(scroll) {
  let [height, still] = [0, 0];
  for (let frame = 0; frame < FRAMES.most && still < FRAMES.still; frame += 1) {
    scroll();
    await new Promise(requestAnimationFrame);
    const now = document.documentElement.scrollHeight;
    [height, still] = [now, now === height ? still + 1 : 0];
  }
}

/** @param {Place} place */
export function returnTo({ scrollY, key, top, link }) {
  const row = find("data-key", key);
  settle(() => (row ? scrollBy(0, row.getBoundingClientRect().top - top) : scrollTo(0, scrollY)));
  const followed = find("href", link);
  if (followed) followed.focus({ preventScroll: true });
  else focusHeading();
}

/** @param {Place | null} left The place in the view before. */
export function begin(left) {
  const sought = document.querySelector("main .sought, main .cited mark");
  if (sought) settle(() => sought.scrollIntoView({ block: "center" }));
  // Whoever has just used a filter stays in it, and so does one who has begun to type.
  const field = find("name", left?.field);
  if (document.activeElement?.matches("main :is(input, textarea, select), dialog *")) return;
  if (field) field.focus({ preventScroll: true });
  else if (!document.activeElement?.matches("#find .edited")) focusHeading();
}
