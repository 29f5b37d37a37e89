// Steps through a chunk: the reason for each choice, its candidates, and the picture so far.
import { diagram, saveButton } from "./diagram.js";
import { changed, el, number, shown } from "./base/dom.js";
import { player } from "./base/player.js";
import { load, store } from "./base/storage.js";
import { chip, drawTokens } from "./tokens.js";

const MOST_ROWS = 200;

// The mark between two pieces. If they can merge, it shows the rank or score of that merge.
function joint(offer) {
  if (!offer) return el("span", { class: "joint" }, "·");
  return el("span", { class: offer.isBest ? "joint best" : "joint offer" }, number(offer.value));
}

// The pieces of the chunk at this step, with a joint between each two.
function pieces({ nodes, options }, step, colours) {
  const offerAtCut = new Map();
  step.options.forEach((option, place) => {
    const { cuts, value } = options[option];
    offerAtCut.set(cuts[1], { value, isBest: place === 0 });
  });
  return step.held.flatMap((index, position) => {
    const { start, label } = nodes[index];
    const piece = chip(label, null, colours[index]);
    return position === 0 ? [piece] : [joint(offerAtCut.get(start)), piece];
  });
}

function candidateRow({ parts, id, value, total }, isBest, measureCount) {
  const name = parts.map((part, index) => [index > 0 && " + ", el("span", { class: "part" }, shown(part))]);
  const measures = [value, total].slice(0, measureCount);
  return el(
    "tr",
    { class: isBest ? "best" : null },
    el("td", {}, isBest ? "✓" : ""),
    el("td", { class: "mono" }, name),
    measures.map((measure) => el("td", {}, number(measure))),
    el("td", {}, `${id ?? "none"}`),
  );
}

// A table of the options at this step, best first.
function candidates({ kind, measure, options }, step) {
  const measures = { tree: [measure], lattice: ["score", "total"], matches: [] }[kind];
  const headings = kind === "tree" ? ["pair", ...measures, "gives id"] : ["token", ...measures, "id"];
  const headingCells = headings.map((heading) => el("th", {}, heading));
  const listed = step.options.slice(0, MOST_ROWS);
  const rows = listed.map((option, place) => candidateRow(options[option], place === 0, measures.length));
  return el("table", {}, el("tr", {}, el("th"), headingCells), rows);
}

// The tokens that the chunk ends up as.
function outcome({ result }) {
  const row = el("div");
  drawTokens(row, result);
  return el(
    "div",
    { class: "outcome" },
    el("p", { class: "muted" }, result.ids.length ? "The runtime gives" : "The runtime drops this chunk."),
    row,
  );
}

// A sentence in which each “quoted” part is set as a piece of the text, without its quotes.
function sentence(text) {
  return text.split(/“(.[^”]*”*)”/u).map((part, index) => {
    const isQuoted = index % 2 === 1;
    return isQuoted ? el("span", { class: "part mono" }, shown(part)) : part;
  });
}

export default function (root, data) {
  if (!changed(root, data)) return;
  const picture = diagram(root, data);
  // The pieces take their colours from the picture, where a node's second class is its hue.
  const colours = [...picture.querySelectorAll(".node")].map((node) => node.classList[1]);
  const reason = el("p", { class: "reason", "aria-live": "polite" });
  const state = el("div", { class: "pieces tokens", hidden: data.kind !== "tree" });
  const choices = el("div", { class: "choices" });
  const last = data.steps.length - 1;

  // The step that was reached outlasts a reload, for as long as the same chunk gives the same tokens.
  const subject = JSON.stringify([data.characters, data.result.ids, last]);
  const earlier = load("stepper");

  const show = (position) => {
    const step = data.steps[position];
    reason.replaceChildren(...sentence(step.reason));
    if (!state.hidden) state.replaceChildren(...pieces(data, step, colours));
    if (position === last) choices.replaceChildren(outcome(data));
    else choices.replaceChildren(step.options.length ? candidates(data, step) : "");
    picture.show(position);
    store("stepper", { subject, position });
  };
  // A tree opens at its first step, to be grown. A lattice or a list of matches reads best whole, so it opens complete.
  const options = data.kind === "tree" ? { noun: "Merged" } : { start: last };
  if (earlier?.subject === subject) options.start = earlier.position;
  root.bar?.pause();
  const bar = player(last, show, options);
  root.bar = bar;
  bar.append(saveButton(picture, data.kind));
  const panes = [el("div", { class: "telling" }, state, reason, choices), el("div", { class: "frame" }, picture)];
  root.replaceChildren(bar, el("div", { class: `panes ${data.kind}` }, panes));
}
