// A table of figures, each shaded by its size.
import { changed, el } from "../../components/base/dom.js";
import { hideCard, light, pointable, showCard } from "../../components/base/pointing.js";

const MOST_LEVEL_HEADERS = 10;

export default function (root, data, { send }) {
  if (!changed(root, data)) return;
  const { rows, columns, cells, warm, picked, pickable } = data;
  root.table ??= root.appendChild(el("div", { class: "scroller" })).appendChild(el("table"));
  const { table } = root;
  const mark = (column) => (column === picked ? "picked" : "");
  const drawCell = ({ text, heat, flagged }, column) => {
    const classes = `cell ${mark(column)} ${flagged ? "flagged" : ""}`;
    return el("td", { class: classes, style: `--heat: ${heat ?? 0}` }, flagged ? `†${text}` : text);
  };
  const drawHeader = (name, column) => el("th", { scope: "col", class: mark(column) }, el("span", {}, name));
  const drawRow = (name, row) => el("tr", {}, el("th", { scope: "row", title: name }, name), cells[row].map(drawCell));
  table.replaceChildren(el("thead", {}, el("tr", {}, el("td"), columns.map(drawHeader))), el("tbody", {}, rows.map(drawRow)));
  table.classList.toggle("warm", warm);
  table.classList.toggle("pickable", pickable);
  table.classList.toggle("narrow", columns.length > MOST_LEVEL_HEADERS);

  const point = (index, cell) => {
    light(root, cell ? [cell] : []);
    const note = cell && cells.flat()[index].note;
    if (note) showCard(root, cell, "", [], note);
    else hideCard(root);
  };
  const pick = pickable ? (index) => send("pick", index % columns.length) : undefined;
  pointable(table, point, { pick, columns: columns.length });
  hideCard(root);
}
