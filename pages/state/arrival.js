// Tells a new session which visitor this tab is.
import { load, store } from "../components/base/storage.js";

// A duplicated tab gets a copy of the storage, taken while the first tab is still open.
let isDuplicate = load("is-open") === true;
store("is-open", true);
addEventListener("pagehide", () => store("is-open", false));
addEventListener("pageshow", () => store("is-open", true));

export default function (root, { id }, { send }) {
  if (!id) return send("hello", { id: load("visitor"), isDuplicate });
  isDuplicate = false;
  store("visitor", id);
}
