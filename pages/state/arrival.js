// Keeps the server's note of who this tab is and what it has open, and hands it to each new session.
import { load, store } from "../components/base/storage.js";

// A duplicated tab gets a copy of the storage, taken while the first tab is still open.
let isDuplicate = load("is-open") === true;
store("is-open", true);
addEventListener("pagehide", () => store("is-open", false));
addEventListener("pageshow", () => store("is-open", true));

export default function (root, note, { send }) {
  if (!note) return send("hello", { ...load("visitor"), isDuplicate });
  isDuplicate = false;
  store("visitor", note);
}
