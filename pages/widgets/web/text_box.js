// A text box that sends every change.
import { el, number } from "./dom.js";

const LONG_TEXT = 50_000;
const ESCAPES = "Read \\r, \\n, \\t, \\0, \\xFF and \\u200B as the bytes that they name";
// What each box last held, in case Streamlit remounts it on a rerun that does not carry the text.
const remembered = new Map();

const escaped = (text) => text.replaceAll("\\", "\\\\").replaceAll("\r", "\\r");

function build(root, data, send) {
  const field = el("textarea", { spellcheck: "false", dir: "auto", autocapitalize: "off", autocomplete: "off" });
  const escapes = el("input", { type: "checkbox" });
  const warning = el("p", { class: "warning", role: "alert" });
  let timer = null;

  const report = () => {
    clearTimeout(timer);
    timer = null;
    const size = field.value.length * 3 > data.limit ? new Blob([field.value]).size : 0;
    warning.textContent =
      size > data.limit
        ? `This text has ${number(size)} bytes, and a page takes ${number(data.limit)}, so the results below are ` +
          "for the text before it. Shorten it, or use Compare for a whole corpus."
        : "";
    if (size <= data.limit) send("type", { text: field.value, escapes: escapes.checked });
  };
  field.oninput = escapes.onchange = () => {
    remembered.set(root.dataset.key, field.value);
    field.classList.toggle("long", field.value.length > LONG_TEXT);
    clearTimeout(timer);
    if (field.value.length > LONG_TEXT) timer = setTimeout(report, 250);
    else report();
  };
  field.onblur = () => timer && report();
  // A textarea would turn CRLF into LF, and so change the ids.
  field.onpaste = (event) => {
    const pasted = event.clipboardData.getData("text/plain");
    if (!data.offerEscapes || !pasted.includes("\r")) return;
    event.preventDefault();
    const kept = escapes.checked ? (text) => text : escaped;
    const before = kept(field.value.slice(0, field.selectionStart)) + escaped(pasted);
    field.value = before + kept(field.value.slice(field.selectionEnd));
    field.setSelectionRange(before.length, before.length);
    escapes.checked = true;
    field.oninput();
  };

  const option = el("label", { class: "option", title: ESCAPES }, escapes, "Escapes");
  root.append(el("div", { class: "box" }, field, data.offerEscapes && option), warning);
  return { field, escapes };
}

export default function (root, data, { send }) {
  root.parts ??= build(root, data, send);
  const { field, escapes } = root.parts;
  field.setAttribute("aria-label", data.label);
  field.placeholder = data.placeholder;
  field.style.setProperty("--rows", (field.rows = data.rows));
  if (root.revision === data.revision) return;
  root.revision = data.revision;
  field.value = data.text ?? remembered.get(root.dataset.key) ?? "";
  field.classList.toggle("long", field.value.length > LONG_TEXT);
  escapes.checked = data.escapes;
}
