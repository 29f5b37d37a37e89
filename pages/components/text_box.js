// A text box that sends every change, and keeps sending the last until the server has it.
import { changed, el, number } from "./base/dom.js";
import { load, store } from "./base/storage.js";
import { LONG, TextField } from "./text_field.js";

const ESCAPES = "Read \\r, \\n, \\t, \\0, \\xFF and \\u200B as the bytes that they name";
const RESEND_MS = 2500;
const SAVE_MS = 300;

// What each box last held: { text, escapes, revision, edit, visitor }. It outlasts the page, an outage and the server.
const copies = new Map();
const unsaved = new Set();
let saveTimer = null;

function save() {
  for (const key of unsaved) store(key, copies.get(key));
  unsaved.clear();
}
addEventListener("pagehide", save);

function remember(key, copy) {
  copies.set(key, copy);
  unsaved.add(key);
  clearTimeout(saveTimer);
  saveTimer = setTimeout(save, SAVE_MS);
}

class TextBox {
  edit = 0; // The number of the last edit. The server's data says which it has.
  timer = null;
  sent = 0; // The number of the last edit that was sent.
  // Ticked by the user, and not by a text from the server that needed it.
  wantsEscapes = false;

  constructor(root, data) {
    this.root = root;
    this.key = root.dataset.key;
    this.warning = el("p", { class: "warning", role: "alert" });
    this.escapes = el("input", { type: "checkbox" });
    this.escapes.onchange = () => {
      this.wantsEscapes = this.escapes.checked;
      this.edited();
    };
    this.field = new TextField({
      onChange: () => this.edited(),
      pasted: (text, replacesAll) => this.pasted(text, replacesAll),
      mode: { get: () => this.escapes.checked, set: (checked) => (this.escapes.checked = checked) },
    });
    this.field.area.onblur = () => this.sent < this.edit && this.report();
    const option = el("label", { class: "option", title: ESCAPES }, this.escapes, "Escapes");
    const box = el("div", { class: "box" }, this.field.area, data.offerEscapes && option);
    root.append(box, this.field.note, this.warning);
  }

  // A paste means itself, unless the user has asked for escapes.
  pasted(text, replacesAll) {
    if (this.wantsEscapes) return text;
    if (replacesAll) this.escapes.checked = false;
    return this.escapes.checked ? text.replaceAll("\\", "\\\\") : text;
  }

  keepCopy() {
    const { revision, visitor } = this.data;
    this.copy = { text: this.field.text, escapes: this.escapes.checked, revision, edit: this.edit, visitor };
    remember(this.key, this.copy);
  }

  edited() {
    this.edit++;
    this.keepCopy();
    // A long text waits until the server has taken the one before, so that no queue of them builds up.
    if (this.copy.text.length <= LONG || this.sent <= this.data.edit) this.report();
  }

  report() {
    const { text, escapes, revision, edit } = this.copy;
    const { limit } = this.data;
    const size = text.length * 3 > limit ? new Blob([text]).size : 0;
    clearTimeout(this.timer);
    if (size > limit) {
      this.warning.textContent =
        `This text has ${number(size)} bytes, and a page takes ${number(limit)}, so the results below are ` +
        "for the text before it. Shorten it, or use Compare for a whole corpus.";
      return;
    }
    this.root.send("type", { text, escapes, revision, edit });
    this.sent = edit;
    this.timer = setTimeout(() => {
      if (!this.root.isConnected) return;
      this.warning.textContent = "Waiting for the server. The results below are for the text as it was.";
      this.report();
    }, RESEND_MS);
  }

  update(data) {
    const isNewText = data.revision !== this.data?.revision;
    this.data = data;
    const look = { ariaLabel: data.label, placeholder: data.placeholder, rows: data.rows };
    if (changed(this.field.area, look)) Object.assign(this.field.area, look).style.setProperty("--rows", data.rows);
    if (isNewText) this.takeText(data);
    if (data.edit < this.sent) return;
    clearTimeout(this.timer);
    this.warning.textContent = "";
    if (data.edit < this.edit) this.report();
  }

  takeText(data) {
    const copy = copies.get(this.key) ?? load(this.key);
    // The server missed the last edits, or has restarted and knows none.
    const wasMissed = copy?.revision === data.revision && copy.edit > data.edit;
    const wasForgotten = copy && data.isExample && copy.visitor !== data.visitor;
    const isAhead = wasMissed || wasForgotten;
    const source = isAhead || data.text === null ? (copy ?? { text: "" }) : data;
    this.field.text = source.text;
    this.escapes.checked = source.escapes;
    this.edit = wasMissed ? copy.edit : data.edit;
    this.sent = data.edit;
    if (isAhead) this.edited();
    else if (data.isExample) remember(this.key, null);
    else this.keepCopy();
  }
}

export default function (root, data) {
  root.box ??= new TextBox(root, data);
  root.box.update(data);
}
