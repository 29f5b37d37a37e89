// A text box that sends every change.
import { el, number } from "./base/dom.js";

// A textarea takes seconds to lay out a megabyte, so past LONG characters it holds only the first SHOWN.
const LONG = 100_000;
const SHOWN = 20_000;
const ESCAPES = "Read \\r, \\n, \\t, \\0, \\xFF and \\u200B as the bytes that they name";
// What each box last held, in case Streamlit remounts it on a rerun that does not carry the text.
const remembered = new Map();

const escaped = (text) => text.replaceAll("\\", "\\\\").replaceAll("\r", "\\r");

// A textarea with a `text` property, some of which may be folded away.
function foldingField() {
  const field = el("textarea", { spellcheck: "false", dir: "auto", autocapitalize: "off", autocomplete: "off" });
  const count = el("span");
  const button = (label, onclick) => el("button", { class: "small", onclick }, label);
  const showAll = button("Show all", () => hold(field.text, ""));
  const clear = button("Clear", () => {
    hold("", "");
    field.oninput();
    field.focus();
  });
  const note = el("p", { class: "folded muted", hidden: true }, count, showAll, clear);
  let rest = "";
  let replaced = null;

  function hold(start, folded) {
    if (field.value !== start) field.value = start;
    rest = folded;
    note.hidden = !rest;
    count.textContent = `The text goes on for another ${number(new Blob([rest]).size)} bytes.`;
  }
  Object.defineProperty(field, "text", {
    get: () => field.value + rest,
    set(text) {
      const cut = text.length > LONG ? SHOWN + (text.codePointAt(SHOWN - 1) > 0xffff) : text.length;
      hold(text.slice(0, cut), text.slice(cut));
    },
  });
  // Selecting all that is shown selects the folded part too.
  field.selection = () => {
    const { selectionStart: start, selectionEnd: end, value } = field;
    return [start, start === 0 && end > 0 && end === value.length ? field.text.length : end];
  };
  const isAllSelected = () => rest && field.selection()[1] > field.value.length;
  field.oncopy = field.oncut = (event) => {
    if (!isAllSelected()) return;
    event.preventDefault();
    event.clipboardData.setData("text/plain", field.text);
    if (event.type === "cut") clear.click();
  };
  field.onbeforeinput = (event) => {
    if (!isAllSelected() || event.inputType.startsWith("history")) return;
    replaced = [field.value, rest];
    hold(field.value, "");
  };
  field.addEventListener("input", (event) => {
    if (event.inputType === "historyUndo" && field.value === replaced?.[0]) hold(...replaced);
  });
  return [field, note];
}

function build(root, data, send) {
  const [field, note] = foldingField();
  const escapes = el("input", { type: "checkbox" });
  const warning = el("p", { class: "warning", role: "alert" });
  let timer = null;

  const report = () => {
    clearTimeout(timer);
    timer = null;
    const { text } = field;
    const size = text.length * 3 > data.limit ? new Blob([text]).size : 0;
    warning.textContent =
      size > data.limit
        ? `This text has ${number(size)} bytes, and a page takes ${number(data.limit)}, so the results below are ` +
          "for the text before it. Shorten it, or use Compare for a whole corpus."
        : "";
    if (size <= data.limit) send("type", { text, escapes: escapes.checked });
  };
  field.oninput = escapes.onchange = () => {
    remembered.set(root.dataset.key, field.text);
    clearTimeout(timer);
    if (field.text.length > LONG) timer = setTimeout(report, 250);
    else report();
  };
  escapes.onclick = () => (escapes.isWanted = escapes.checked);
  field.onblur = () => timer && report();
  field.onpaste = (event) => {
    const pasted = event.clipboardData.getData("text/plain");
    const [start, end] = field.selection();
    if (!escapes.isWanted && start === 0 && end === field.text.length) escapes.checked = false;
    // A textarea would turn CRLF into LF, and so change the ids. A paste is literal unless the user asked for escapes.
    const escaping = data.offerEscapes && (pasted.includes("\r") || (escapes.checked && !escapes.isWanted));
    if (!escaping && field.text.length + pasted.length <= LONG) return;
    event.preventDefault();
    const kept = escaping && !escapes.checked ? escaped : (text) => text;
    const before = kept(field.text.slice(0, start)) + (escaping ? escaped(pasted) : pasted);
    field.text = before + kept(field.text.slice(end));
    const caret = before.length > field.value.length ? 0 : before.length;
    field.setSelectionRange(caret, caret);
    escapes.checked ||= escaping;
    field.oninput();
  };

  const option = el("label", { class: "option", title: ESCAPES }, escapes, "Escapes");
  root.append(el("div", { class: "box" }, field, data.offerEscapes && option), note, warning);
  return { field, escapes };
}

export default function (root, data, { send }) {
  root.parts ??= build(root, data, send);
  const { field, escapes } = root.parts;
  if (root.revision === data.revision) return;
  root.revision = data.revision;
  Object.assign(field, { ariaLabel: data.label, placeholder: data.placeholder, rows: data.rows });
  field.style.setProperty("--rows", data.rows);
  field.text = data.text ?? remembered.get(root.dataset.key) ?? "";
  escapes.checked = data.escapes;
}
