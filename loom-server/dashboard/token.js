// Keeps the token, and signs every window out together.

const TOKEN = "loom-token";
/** Changes at each sign-out. A tab's own token holds only until then, even if the tab is asleep. */
const SIGN_OUT = "loom-sign-out";

const lastSignOut = () => localStorage.getItem(SIGN_OUT) ?? "";

export function token() {
  if ((sessionStorage.getItem(SIGN_OUT) ?? "") !== lastSignOut()) sessionStorage.removeItem(TOKEN);
  return sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN);
}

/** Signs every window of this browser out. */
export function signOut() {
  keepToken(null);
  localStorage.setItem(SIGN_OUT, String(Date.now()));
}

/** @param {() => void} react Called when another window has signed out. */
export function onSignOut(react) {
  let known = lastSignOut();
  const check = () => {
    if (known === lastSignOut()) return;
    known = lastSignOut();
    react();
  };
  for (const event of ["storage", "pageshow"]) addEventListener(event, check);
}

/**
 * @param {string | null} secret Null forgets it.
 * @param {boolean} lasting Whether it outlives the tab.
 */
export function keepToken(secret, lasting = false) {
  sessionStorage.removeItem(TOKEN);
  localStorage.removeItem(TOKEN);
  sessionStorage.setItem(SIGN_OUT, lastSignOut());
  if (secret) (lasting ? localStorage : sessionStorage).setItem(TOKEN, secret);
}
