// Keeps the server's note of who this tab is and what it has open, and hands it to each new session.
import { load, store } from "../components/base/storage.js";

// A duplicated tab gets a copy of the storage, taken while the first tab is still open.
let isDuplicate = load("is-open") === true;
store("is-open", true);
addEventListener("pagehide", () => store("is-open", false));
addEventListener("pageshow", () => store("is-open", true));

let answered = null;
let runPage = null;

// After an outage, Streamlit may be given a new and empty session without running the page in it. Every part of the
// page that reruns alone would then be dead, so the page is run here.
const STATE = "data-test-connection-state";
const app = document.querySelector(`[${STATE}]`);
const onStateChange = () => app.getAttribute(STATE) === "CONNECTED" && runPage?.();
new MutationObserver(onStateChange).observe(app, { attributeFilter: [STATE] });

export default function (root, { question, note }, { send }) {
  if (note) {
    isDuplicate = false;
    store("visitor", note);
    runPage = () => send("reconnect", true);
  } else if (question !== answered) {
    answered = question;
    send("hello", { ...load("visitor"), isDuplicate });
  }
}
