// One token, with the merges that give it and those that use it. Any token in them can be picked.
import { changed, el, number, shown } from "../../components/base/dom.js";
import { hues } from "../../components/tokens.js";

export default function (root, data, { send }) {
  if (!changed(root, data)) return;
  const { id, cards, symbols, merges, ranked } = data;
  const [label, spelling, bytes, kind, rank, score] = cards[id];
  const own = `hue-${hues([id])[0]}`;
  const part = (other) =>
    other === id || !cards[other]
      ? el("span", { class: `part mono ${other === id ? own : ""}` }, shown(cards[other]?.[0] ?? symbols[other] ?? "?"))
      : el(
          "button",
          { class: "part mono", title: `id ${other}`, onclick: () => send("pick", other) },
          shown(cards[other][0]),
        );
  const list = (title, none, { rows, count }, item) => [
    el(
      "h3",
      {},
      count ? `${title} ${number(count)} ${count === 1 ? "merge" : "merges"}` : none,
      count > rows.length && `; the first ${rows.length}:`,
    ),
    el(
      "ul",
      {},
      rows.map((row) => el("li", {}, item(...row.slice(1)), ranked && el("small", { title: "Rank" }, number(row[0])))),
    ),
  ];
  const facts = [
    `id ${id}`,
    kind,
    rank >= 0 && rank !== null && `rank ${number(rank)}`,
    score !== null && `score ${number(score)}`,
  ];
  const about = el(
    "div",
    {},
    el("p", {}, facts.filter(Boolean).join(" · ")),
    el("p", { class: "muted mono" }, shown(spelling), ` · ${bytes}`),
  );
  root.replaceChildren(
    el("header", {}, el("span", { class: `name mono ${own}` }, shown(label)), about),
    ...(merges.builds
      ? [
          ...list("Built by", "No merge builds it.", merges.built_by, (left, right) => [part(left), "+", part(right)]),
          ...list("Builds these, in", "No merge uses it.", merges.builds, (left, right, result) => part(result)),
        ]
      : []),
  );
}
