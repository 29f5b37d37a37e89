// Steps through a chunk: the reason for each choice, its candidates, and the picture so far.
import { diagram, saveButton } from "./diagram.js";
import { changed, el, number, shown } from "./base/dom.js";
import { player } from "./base/player.js";
import { chip, drawTokens } from "./tokens.js";

const MOST_ROWS = 200;

// The chunk as it stands, with the rank or score of each pair of neighbours that can merge.
function pieces({ nodes, options }, step, colours) {
  const offers = new Map(step.options.map((option, place) => [options[option].cuts[1], { ...options[option], place }]));
  return step.held.flatMap((index, position) => {
    const { start, label } = nodes[index];
    const offer = offers.get(start);
    const joint = el(
      "span",
      { class: `joint ${offer ? (offer.place ? "offer" : "best") : ""}` },
      offer ? number(offer.value) : "·",
    );
    return [position > 0 && joint, chip(label, null, colours[index])].filter(Boolean);
  });
}

function candidates({ kind, measure, options }, step) {
  const measures = { tree: [measure], lattice: ["score", "total"], matches: [] }[kind];
  const heads = [kind === "tree" ? "pair" : "token", ...measures, kind === "tree" ? "gives id" : "id"];
  const rows = step.options.slice(0, MOST_ROWS).map((option, place) => {
    const { parts, id, value, total } = options[option];
    const name = parts.map((part, index) => [index > 0 && " + ", el("span", { class: "part" }, shown(part))]);
    const figures = [...[value, total].slice(0, measures.length).map(number), `${id ?? "none"}`];
    const cells = [el("td", { class: "mono" }, name), figures.map((figure) => el("td", {}, figure))];
    return el("tr", { class: place ? null : "best" }, el("td", {}, place ? "" : "✓"), cells);
  });
  return el(
    "table",
    {},
    el(
      "tr",
      {},
      el("th"),
      heads.map((head) => el("th", {}, head)),
    ),
    rows,
  );
}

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

const sentence = (text) =>
  text
    .split(/“(.[^”]*”*)”/u)
    .map((part, index) => (index % 2 ? el("span", { class: "part mono" }, shown(part)) : part));

export default function (root, data) {
  if (!changed(root, data)) return;
  const picture = diagram(root, data);
  const colours = [...picture.querySelectorAll(".node")].map((node) => node.classList[1]);
  const reason = el("p", { class: "reason", "aria-live": "polite" });
  const state = el("div", { class: "pieces tokens", hidden: data.kind !== "tree" });
  const choices = el("div", { class: "choices" });

  const show = (position) => {
    const step = data.steps[position];
    reason.replaceChildren(...sentence(step.reason));
    if (!state.hidden) state.replaceChildren(...pieces(data, step, colours));
    const isLast = position === data.steps.length - 1;
    choices.replaceChildren(isLast ? outcome(data) : step.options.length ? candidates(data, step) : "");
    picture.show(position);
  };
  // A lattice or a list of matches reads best whole. A tree is there to be grown.
  const last = data.steps.length - 1;
  const bar = player(last, show, data.kind === "tree" ? { noun: "Merged" } : { start: last });
  bar.append(saveButton(picture, data.kind));
  const panes = [el("div", { class: "telling" }, state, reason, choices), el("div", { class: "frame" }, picture)];
  root.replaceChildren(bar, el("div", { class: `panes ${data.kind}` }, panes));
}
