// A text's tokens, and under them the stages that led there. Pointing at a piece lights its span of the input in all.
import { changed, copyButton, el, number, shown } from "./base/dom.js";
import { cellsOf, hideCard, light, pointable, reveal, showCard } from "./base/pointing.js";
import { drawChunks, drawText } from "./base/rows.js";
import { drawIdList, drawRunningText } from "./running_text.js";
import { drawTokens, showTokenCard } from "./tokens.js";

const STAGES = { special: "Special tokens", normalized: "Normalized", chunks: "Chunks" };
const VIEWS = { compact: "Compact", detailed: "Detailed" };
const BY_WORD = "The runtime works on longer stretches. They are shown by word, since no token spans two.";

// Inserted text, such as the dummy space, has an empty span, and goes with whatever starts at its place.
function touches(start, end, otherStart, otherEnd) {
  if (start === end) return otherStart === start && otherEnd === end;
  return otherStart === otherEnd ? otherStart >= start && otherStart < end : otherStart < end && otherEnd > start;
}

// The list of ids has the same cells as the tokens.
const dataOf = (root, name) => root.data[name === "ids" ? "tokens" : name];

function describe(root, name, index, cell) {
  const row = dataOf(root, name);
  if (row.ids) return showTokenCard(root, cell, row.cards, row.ids[index], row.marks[index]);
  const [start, end] = [row.starts[index], row.ends[index]];
  const rows = [
    ["input", start === end ? "inserted" : `bytes ${number(start)} to ${number(end)}`],
    ["added token", row.added[index] >= 0 ? `${row.added[index]}` : null],
    ["matched by", row.branchNames?.[row.branches[index]]],
  ];
  showCard(root, cell, shown(row.labels[index].slice(0, 120)), rows, row.byWord ? BY_WORD : null);
}

// The places in `other` that come from the same input as place `index` in `row`.
function linked(row, index, other) {
  if (other === row) return [index];
  if (row.marks?.[index] === "wrap") return [];
  const touching = (at) => touches(row.starts[index], row.ends[index], other.starts[at], other.ends[at]);
  return [...other.starts.keys()].filter((at) => other.marks?.[at] !== "wrap" && touching(at));
}

function point(root, name, index, cell) {
  if (index === null) {
    light(root, []);
    return hideCard(root);
  }
  const lit = [];
  for (const [otherName, row] of Object.entries(root.rows)) {
    if (row.hidden) continue;
    const other = dataOf(root, otherName);
    const places = linked(dataOf(root, name), index, other);
    const cells = cellsOf(row);
    if (places.length && otherName !== name) reveal(row, cells[places[0]]);
    lit.push(...places.map((at) => cells[at]));
    if (other.branches) lit.push(...places.flatMap((at) => root.pattern.children[other.branches[at]] ?? []));
  }
  light(root, lit);
  describe(root, name, index, cell);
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

function buildRow(root, name, label, kind) {
  const row = el("div", { class: `row ${kind}`, role: "group", "aria-label": label });
  pointable(row, (index, cell) => point(root, name, index, cell));
  return (root.rows[name] = row);
}

function buildSummary(root) {
  const choose = (setting) => root.send("choose", setting);
  root.counts = el("ul", { class: "counts" });
  root.copy = el("span");
  root.spelled = el("input", { type: "checkbox", onchange: () => choose({ spelled: root.spelled.checked }) });
  root.views = Object.entries(VIEWS).map(([view, label]) =>
    el("button", { class: "small", value: view, onclick: () => choose({ view }) }, label),
  );
  const controls = [
    el("label", { class: "option" }, root.spelled, "Stored spelling"),
    el("span", { class: "views", role: "group", "aria-label": "View" }, root.views),
    root.copy,
  ];
  return el("div", { class: "summary" }, root.counts, el("div", { class: "controls" }, controls));
}

function buildStage(root, [stage, title], index) {
  const row = buildRow(root, stage, title, stage === "chunks" ? "chunks" : "running");
  root.notes[stage] = el("p", { class: "muted" });
  const heading = el("h2", {}, el("span", { class: "order" }, `${index + 1}`), title);
  const body = el("div", {}, row, stage === "chunks" && root.pattern);
  return el("section", { class: `stage-${stage}` }, el("header", {}, heading, root.notes[stage]), body);
}

function build(root) {
  root.rows = {};
  root.notes = {};
  root.pattern = el("div", {
    class: "pattern",
    title: "The branches of the split pattern. The first that matches makes the chunk.",
  });
  root.result = el("div", {}, buildRow(root, "tokens", "Tokens", "tokens"), buildRow(root, "ids", "Ids", "ids"));
  const stages = Object.entries(STAGES).map((stage, index) => buildStage(root, stage, index));
  root.append(buildSummary(root), root.result, el("div", { class: "stages" }, stages));
}

function drawSummary(root) {
  const { counts, isPart, view, spelled } = root.data;
  const item = (figure, name) => el("li", {}, el("b", {}, figure), ` ${name}`);
  const items = Object.entries(counts).map(([noun, count]) => item(number(count), count === 1 ? noun : `${noun}s`));
  if (counts.byte && counts.token) items.push(item((counts.byte / counts.token).toFixed(2), "bytes a token"));
  root.counts.replaceChildren(...items);
  root.spelled.checked = spelled;
  for (const button of root.views) button.ariaPressed = button.value === view;
  if (!changed(root.copy, isPart)) return;
  const label = isPart ? "Copy this part's ids" : "Copy ids";
  root.copy.replaceChildren(copyButton(label, () => `[${root.data.tokens.ids.join(", ")}]`));
}

// Returns the first new cell of each row.
function drawResult(root) {
  const { tokens, view, spelled } = root.data;
  const { rows, result } = root;
  if (changed(result, view)) {
    result.className = `result ${view}`;
    rows.tokens.replaceChildren();
    rows.tokens.keys = [];
    rows.ids.hidden = view !== "compact";
  }
  if (view !== "compact") return { tokens: drawTokens(rows.tokens, tokens, spelled) };
  return { tokens: drawRunningText(rows.tokens, tokens, spelled), ids: drawIdList(rows.ids, tokens) };
}

// A stage that changes nothing comes with no cells, and is folded to its heading.
function drawStages({ data, rows, notes }) {
  const edits = {};
  for (const stage of Object.keys(STAGES)) {
    const isFolded = !data[stage].labels;
    notes[stage].textContent = data[stage].note;
    rows[stage].hidden = isFolded;
    rows[stage].closest("section").classList.toggle("folded", isFolded);
    if (!isFolded) edits[stage] = (stage === "chunks" ? drawChunks : drawText)(rows[stage], data[stage]);
  }
  return edits;
}

export default function (root, data) {
  const isFirst = !root.rows;
  if (isFirst) build(root);
  root.data = data;
  point(root, null, null);
  drawSummary(root);
  drawPattern(root);
  const edits = { ...drawResult(root), ...drawStages(root) };
  // Each row follows the place where the user is typing.
  for (const [name, cell] of Object.entries(edits)) if (cell && !isFirst) reveal(root.rows[name], cell);
}
