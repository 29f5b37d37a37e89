// The chunks of a text, one of which is picked.
import { el } from "./base/dom.js";
import { cellsOf, light, pointable, reveal } from "./base/pointing.js";
import { drawChunks } from "./base/rows.js";

export default function (root, data, { send }) {
  const label = "Chunks. Move with the arrow keys, and pick one with Enter";
  root.row ??= root.appendChild(el("div", { class: "chunks", role: "group", "aria-label": label }));
  const { row } = root;
  light(root, []);
  drawChunks(row, data);
  // By its place in the text, which still means something after an edit or with another tokenizer.
  const pick = (index) => {
    send("pick", [data.starts[index], index - data.starts.indexOf(data.starts[index])]);
    row.blur(); // The arrow keys now go to the steps.
  };
  pointable(row, (_, cell) => light(root, cell ? [cell] : []), { pick });
  const picked = cellsOf(row)[data.pieces.indexOf(data.picked)];
  if (picked) reveal(row, picked);
}
