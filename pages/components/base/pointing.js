// Pointing at a row's cells, by mouse or by arrow keys, and the card that describes one.
import { el } from "./dom.js";

export function showCard(root, anchor, heading, rows, note) {
  if (!root.card?.isConnected) root.card = root.appendChild(el("div", { class: "card", role: "status" }));
  const { card } = root;
  const filled = rows.filter(([, value]) => value != null && value !== "");
  card.replaceChildren(
    el("div", { class: "heading mono" }, heading),
    el(
      "dl",
      {},
      filled.map(([name, value]) => [el("dt", {}, name), el("dd", { class: "mono" }, value)]),
    ),
    el("p", {}, note),
  );
  card.hidden = false;
  const lit = root.lit?.includes(anchor) ? root.lit.filter((cell) => cell.matches(".cell")) : [];
  const [left, top] = place(
    card,
    anchor.getBoundingClientRect(),
    lit.map((cell) => cell.getBoundingClientRect()),
  );
  card.style.left = `${Math.max(8, Math.min(left, innerWidth - card.offsetWidth - 16))}px`;
  card.style.top = `${Math.max(8, Math.min(top, innerHeight - card.offsetHeight - 8))}px`;
}

// Under the anchor, or over it if there is no room; then to the right or left of all that is lit, if it would hide any.
function place({ offsetWidth: width, offsetHeight: height }, anchor, lit) {
  const top = anchor.bottom + height + 16 < innerHeight ? anchor.bottom + 8 : anchor.top - 8 - height;
  const level = lit.filter((box) => box.bottom > top && box.top < top + height);
  if (!level.some((box) => box.right > anchor.left && box.left < anchor.left + width)) return [anchor.left, top];
  const right = Math.max(...level.map((box) => box.right)) + 12;
  const left = Math.min(...level.map((box) => box.left)) - 12 - width;
  if (right + width + 16 < innerWidth) return [right, top];
  return [left > 8 ? left : anchor.left, top];
}

export function hideCard(root) {
  if (root.card) root.card.hidden = true;
}

// Scrolls a row, and never the page, until a cell can be seen.
export function reveal(row, cell) {
  const [outer, inner] = [row.getBoundingClientRect(), cell.getBoundingClientRect()];
  if (inner.top < outer.top || inner.bottom > outer.bottom) row.scrollTop += inner.top - outer.top - 1;
}

export const cellsOf = (row) => [...row.querySelectorAll(".cell")];

// Calls `point(index, cell)` for the `.cell` under the pointer or the keyboard's cursor, and `point(null)` for none.
export function pointable(row, point, { pick, columns } = {}) {
  let cursor = 0;
  const moveTo = (index) => {
    const cells = cellsOf(row);
    cursor = Math.max(0, Math.min(index, cells.length - 1));
    if (!cells.length) return;
    reveal(row, cells[cursor]);
    point(cursor, cells[cursor]);
  };
  const under = (event) => cellsOf(row).indexOf(event.target.closest(".cell"));
  row.tabIndex = 0;
  row.onpointerover = (event) => {
    const index = under(event);
    if (index < 0) return point(null);
    cursor = index;
    point(index, event.target.closest(".cell"));
  };
  row.onpointerleave = row.onblur = () => point(null);
  row.onfocus = () => row.matches(":focus-visible") && moveTo(cursor);
  row.onclick = (event) => under(event) >= 0 && pick?.(under(event));
  row.onkeydown = (event) => {
    if (event.altKey || event.metaKey) return;
    const moves = { ArrowLeft: cursor - 1, ArrowRight: cursor + 1, Home: 0, End: Infinity };
    if (columns) Object.assign(moves, { ArrowUp: cursor - columns, ArrowDown: cursor + columns });
    if (event.key in moves) moveTo(moves[event.key]);
    else if (event.key === "Escape") point(null);
    else if (pick && (event.key === "Enter" || event.key === " ")) pick(cursor);
    else return;
    event.preventDefault();
  };
}

// Lights these cells, and no others.
export function light(root, cells) {
  for (const cell of root.lit ?? []) cell.classList.remove("lit");
  for (const cell of cells) cell.classList.add("lit");
  root.lit = cells;
}
