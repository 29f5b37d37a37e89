// A textarea that holds any text exactly. A plain one turns CRLF into LF, and takes seconds to lay out a megabyte.
import { el, number } from "./base/dom.js";

// Past LONG characters, the textarea holds only the first SHOWN.
export const LONG = 100_000;
const SHOWN = 20_000;
const MOST_UNDONE_CHARACTERS = 20_000_000;
const MOST_UNDO_STEPS = 200;
const BURST_MS = 700;
// Windows turns each LF on the clipboard into CRLF, so a copy from here also carries the exact text.
const EXACT = "application/x-mergescope-text";

// A carriage return stands as ␍ with an invisible selector. A real ␍ before such a selector gets a second kind.
const toField = (text) => text.replace(/␍(?=[\uFE00\uFE01])/g, "␍\uFE01").replaceAll("\r", "␍\uFE00");
const fromField = (value) => value.replace(/␍[\uFE00\uFE01]/g, (sign) => (sign[1] === "\uFE00" ? "\r" : "␍"));

// Undo and redo. The browser's own history does not know of what a script has put in.
class History {
  past = [];
  future = [];
  last = { kind: null, time: 0 };

  // Called before each change. A burst of typing, or of deleting, is one step.
  record(state, kind) {
    const isBurst = kind && kind === this.last.kind && performance.now() - this.last.time < BURST_MS;
    this.last = { kind, time: performance.now() };
    this.future = [];
    if (isBurst) return;
    this.past.push(state);
    const size = () => this.past.reduce((sum, { start, rest }) => sum + start.length + rest.length, 0);
    while (this.past.length > MOST_UNDO_STEPS || size() > MOST_UNDONE_CHARACTERS) this.past.shift();
  }

  // The state to go to, if there is one.
  step(state, isRedo) {
    const [from, to] = isRedo ? [this.future, this.past] : [this.past, this.future];
    this.last.kind = null;
    if (from.length) to.push(state);
    return from.pop();
  }
}

export class TextField {
  #rest = ""; // What is folded away.
  #history = new History();
  #count = el("span");

  // `onChange()` follows each edit. `pasted(text, replacesAll)` returns what a paste is to put in.
  // `mode` is `{ get, set }` for a setting that says how the text is read, and so is undone with it.
  constructor({ onChange, pasted, mode }) {
    Object.assign(this, { onChange, pasted, mode });
    const button = (label, onclick) => el("button", { class: "small", onclick }, label);
    this.area = el("textarea", {
      spellcheck: "false",
      dir: "auto",
      autocapitalize: "off",
      autocomplete: "off",
      onbeforeinput: (event) => this.#beforeInput(event),
      oninput: () => this.onChange(),
      onkeydown: (event) => this.#key(event),
      oncopy: (event) => this.#copy(event),
      oncut: (event) => this.#copy(event) && this.#replaceSelection(""),
      onpaste: (event) => this.#paste(event),
    });
    this.note = el(
      "p",
      { class: "folded muted", hidden: true },
      this.#count,
      button("Show all", () => this.#hold(this.area.value + this.#rest, "")),
      button("Clear", () => this.#clear()),
    );
  }

  get text() {
    return fromField(this.area.value + this.#rest);
  }

  set text(text) {
    if (this.area.value && text !== this.text) this.#history.record(this.#state());
    this.#fold(toField(text));
  }

  #fold(value) {
    let cut = value.length > LONG ? SHOWN : value.length;
    if (/[\uDC00-\uDFFF\uFE00\uFE01]/.test(value[cut] ?? "")) cut++; // Never inside a character or a sign.
    this.#hold(value.slice(0, cut), value.slice(cut));
  }

  #hold(start, rest) {
    if (this.area.value !== start) this.area.value = start;
    this.#rest = rest;
    this.note.hidden = !rest;
    if (rest) this.#count.textContent = `The text goes on for another ${number(new Blob([fromField(rest)]).size)} bytes.`;
  }

  #state() {
    const { value, selectionStart, selectionEnd } = this.area;
    return { start: value, rest: this.#rest, selection: [selectionStart, selectionEnd], mode: this.mode.get() };
  }

  // Selecting all that is shown selects the folded part too.
  #selection() {
    const { selectionStart: start, selectionEnd: end, value } = this.area;
    const isAll = start === 0 && end === value.length;
    return { start, end: isAll && end > 0 ? end + this.#rest.length : end, isAll };
  }

  #replaceSelection(text, before = this.#state()) {
    const { start, end } = this.#selection();
    const whole = this.area.value + this.#rest;
    const inserted = toField(text);
    this.#history.record(before);
    if (whole.length - (end - start) + inserted.length <= LONG && !this.#rest) {
      this.area.setRangeText(inserted, start, end, "end");
    } else {
      this.#fold(whole.slice(0, start) + inserted + whole.slice(end));
      const caret = start + inserted.length > this.area.value.length ? 0 : start + inserted.length;
      this.area.setSelectionRange(caret, caret);
    }
    this.onChange();
  }

  #clear() {
    this.area.select();
    this.#replaceSelection("");
  }

  #beforeInput(event) {
    if (event.inputType.startsWith("history")) return this.#undo(event, event.inputType === "historyRedo");
    const { start, end, isAll } = this.#selection();
    if (start !== end) this.#history.last.kind = event.isComposing ? this.#history.last.kind : null;
    this.#history.record(this.#state(), event.inputType);
    if (isAll && start !== end) this.#hold(this.area.value, "");
  }

  #key(event) {
    if (!(event.ctrlKey || event.metaKey) || event.altKey) return;
    const key = event.key.toLowerCase();
    if (key === "z") this.#undo(event, event.shiftKey);
    else if (key === "y" && event.ctrlKey) this.#undo(event, true);
  }

  #undo(event, isRedo) {
    event.preventDefault();
    const state = this.#history.step(this.#state(), isRedo);
    if (!state) return;
    this.#hold(state.start, state.rest);
    this.area.setSelectionRange(...state.selection);
    this.mode.set(state.mode);
    this.onChange();
  }

  // Returns whether anything was selected.
  #copy(event) {
    const { start, end } = this.#selection();
    if (start === end) return false;
    const text = fromField((this.area.value + this.#rest).slice(start, end));
    event.preventDefault();
    event.clipboardData.setData("text/plain", text);
    event.clipboardData.setData(EXACT, JSON.stringify(text));
    return true;
  }

  #paste(event) {
    const exact = event.clipboardData.getData(EXACT);
    const text = exact ? String(JSON.parse(exact)) : event.clipboardData.getData("text/plain");
    event.preventDefault();
    if (!text) return;
    const before = this.#state();
    this.#replaceSelection(this.pasted(text, this.#selection().isAll), before);
  }
}
