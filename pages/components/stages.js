// The stages of a trace. Pointing at a piece of one lights the same span of the input in all of them.
import { changed, copyButton, el, number, shown } from "./base/dom.js";
import { cellsOf, hideCard, light, pointable, reveal, showCard } from "./base/pointing.js";
import { drawChunks, drawText } from "./base/rows.js";
import { drawTokens, showTokenCard } from "./tokens.js";

const TITLES = { special: "Special tokens", normalized: "Normalized", chunks: "Chunks", tokens: "Tokens" };

// Inserted text, such as the dummy space, has an empty span, and goes with whatever starts at its place.
function touches(start, end, otherStart, otherEnd) {
  if (start === end) return otherStart === start && otherEnd === end;
  return otherStart === otherEnd ? otherStart >= start && otherStart < end : otherStart < end && otherEnd > start;
}

function describe(root, stage, index, cell) {
  const row = root.data[stage];
  if (stage === "tokens") return showTokenCard(root, cell, row.cards, row.ids[index], row.marks[index]);
  const [start, end] = [row.starts[index], row.ends[index]];
  const rows = [
    ["input", start === end ? "inserted" : `bytes ${number(start)} to ${number(end)}`],
    ["added token", row.added[index] >= 0 ? `${row.added[index]}` : null],
    ["matched by", row.branchNames?.[row.branches[index]]],
  ];
  const note = row.byWord
    ? "The runtime works on longer stretches. They are shown by word, since no token spans two."
    : null;
  showCard(root, cell, shown(row.labels[index].slice(0, 120)), rows, note);
}

function point(root, stage, index, cell) {
  const { data, rows, pattern } = root;
  if (index === null) {
    light(root, []);
    return hideCard(root);
  }
  const [start, end] = [data[stage].starts[index], data[stage].ends[index]];
  const lit = [cell];
  for (const [name, row] of Object.entries(rows)) {
    if (name === stage || data[stage].marks?.[index] === "wrap") continue;
    const { starts, ends, marks, branches } = data[name];
    const cells = cellsOf(row);
    const places = [...cells.keys()].filter(
      (at) => marks?.[at] !== "wrap" && touches(start, end, starts[at], ends[at]),
    );
    if (places.length) reveal(row, cells[places[0]]);
    lit.push(...places.map((at) => cells[at]));
    if (branches) lit.push(...places.flatMap((at) => pattern.children[branches[at]] ?? []));
  }
  if (stage === "chunks") lit.push(pattern.children[data.chunks.branches[index]] ?? cell);
  light(root, lit);
  describe(root, stage, index, cell);
}

function drawPattern(root) {
  const { pattern, data } = root;
  if (!changed(pattern, data.chunks.branchNames)) return;
  const branch = (name, index) => {
    const onpointerenter = () =>
      light(root, [item, ...cellsOf(root.rows.chunks).filter((_, at) => root.data.chunks.branches[at] === index)]);
    const text = name.length > 90 ? `${name.slice(0, 80)}…` : name;
    const item = el("code", { onpointerenter, onpointerleave: () => light(root, []) }, shown(text));
    return item;
  };
  pattern.replaceChildren(...data.chunks.branchNames.map(branch));
}

function build(root) {
  root.rows = {};
  root.notes = {};
  root.counts = el("ul", { class: "counts" });
  root.pattern = el("div", {
    class: "pattern",
    title: "The branches of the split pattern. The first that matches makes the chunk.",
  });
  root.spelled = el("input", { type: "checkbox", onchange: () => draw(root) });
  root.copy = el("span");
  const spelling = el("label", { class: "option" }, root.spelled, "Stored spelling");
  const sections = Object.entries(TITLES).map(([stage, title], index) => {
    const kind = { chunks: "chunks", tokens: "" }[stage] ?? "running";
    const row = (root.rows[stage] = el("div", { class: `row ${kind}`, role: "group", "aria-label": title }));
    pointable(row, (at, cell) => point(root, stage, at, cell));
    const heading = el("h2", {}, el("span", { class: "order" }, `${index + 1}`), title);
    const side = el("header", {}, heading, (root.notes[stage] = el("p", { class: "muted" })));
    return el("section", { class: `stage-${stage}` }, side, el("div", {}, row, stage === "chunks" && root.pattern));
  });
  root.append(
    el("div", { class: "summary" }, root.counts, spelling, root.copy),
    el("div", { class: "stages" }, sections),
  );
}

function draw(root) {
  const { data, rows, notes } = root;
  light(root, []);
  hideCard(root);
  const count = ([noun, value]) => el("li", {}, el("b", {}, number(value)), ` ${noun}${value === 1 ? "" : "s"}`);
  root.counts.replaceChildren(...Object.entries(data.counts).map(count));
  const edits = {
    special: drawText(rows.special, data.special),
    normalized: drawText(rows.normalized, data.normalized),
    chunks: drawChunks(rows.chunks, data.chunks),
    tokens: drawTokens(rows.tokens, data.tokens, root.spelled.checked),
  };
  drawPattern(root);
  for (const stage of ["special", "normalized", "chunks"]) notes[stage].textContent = data[stage].note;
  const { byte, token } = data.counts;
  notes.tokens.textContent = byte && token ? `${(byte / token).toFixed(2)} bytes each` : "";
  if (changed(root.copy, data.isPart)) {
    const label = data.isPart ? "Copy this part's ids" : "Copy ids";
    root.copy.replaceChildren(copyButton(label, () => `[${root.data.tokens.ids.join(", ")}]`));
  }
  // Each row follows the place where the user is typing.
  for (const [stage, cell] of Object.entries(edits)) if (cell) reveal(rows[stage], cell);
}

export default function (root, data) {
  if (!root.rows) build(root);
  root.data = data;
  draw(root);
}
