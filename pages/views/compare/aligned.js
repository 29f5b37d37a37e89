// Rows of tokens that wrap together, like staves of music. Each segment is a grid with a column for each stretch
// between two boundaries, so a boundary that tokenizers share is a straight line.
import { changed, el, number, reconcile, shown } from "../../components/base/dom.js";
import { hideCard, light, pointable } from "../../components/base/pointing.js";
import { chip, hues, showTokenCard } from "../../components/tokens.js";

// The places that one row's tokens take in the segment whose bytes run from `from` to `to`.
// Tokens that overlap, or that have no text of their own, share a place.
function places(row, segment, from, to) {
  const inSegment = (edge) => Math.min(Math.max(edge, from), to);
  const found = [];
  for (let token = row.firsts[segment]; token < row.firsts[segment + 1]; token++) {
    const start = inSegment(row.starts[token]);
    const end = inSegment(row.ends[token]);
    const last = found.at(-1);
    const hasOwnPlace = !last || (start >= last.end && last.start < last.end && start < to);
    if (hasOwnPlace) found.push({ start: start < to ? start : from, end, tokens: [] });
    const place = found.at(-1);
    const id = row.ids[token];
    place.end = Math.max(place.end, end);
    place.tokens.push({ label: row.cards[id][0], id, mark: row.marks[token], start: start - from, end: end - from });
  }
  return found.map(({ start, end, tokens }) => ({ start: start - from, end: (end > start ? end : to) - from, tokens }));
}

// Positions count from the segment's start, so that typing before it does not change it.
function segments(data) {
  let edge = 0;
  return data.differs.map((differs, index) => {
    const [from, to] = data.cuts.slice(index, index + 2);
    const texts = [];
    for (; data.edges[edge] < to; edge++) {
      texts.push({ start: data.edges[edge] - from, end: data.edges[edge + 1] - from, text: data.texts[edge] });
    }
    return { differs, texts, rows: data.rows.map((row) => places(row, index, from, to)) };
  });
}

function drawSegment({ differs, texts, rows }) {
  const edges = [...new Set([texts, ...rows].flat().flatMap(({ start, end }) => [start, end]))].sort((a, b) => a - b);
  const columns = new Map(edges.map((edge, index) => [edge, index + 1]));
  const area = (row, { start, end }) => `grid-area: ${row + 1} / ${columns.get(start)} / auto / ${columns.get(end)}`;
  const source = texts.map((place) =>
    Object.assign(el("span", { class: "cell source mono", style: area(0, place) }, shown(place.text)), { span: place }),
  );
  // Tokens that end at one place have one colour, in whichever row.
  const ends = [...new Set(rows.flat().map(({ end }) => end))].sort((a, b) => a - b);
  const tokens = rows.map((row, index) => {
    const colours = hues(row.flatMap((place) => place.tokens.map(() => ends.indexOf(place.end))));
    const draw = ({ label, id, mark, start, end }) =>
      Object.assign(chip(label, null, `cell ${differs ? `hue-${colours.shift()}` : "plain"} ${mark}`), {
        span: { start, end },
        token: { row: index, id, mark },
      });
    return row.map((place) => el("span", { class: "place", style: area(index + 1, place) }, place.tokens.map(draw)));
  });
  return el("div", { class: `segment ${differs ? "differs" : ""}` }, source, tokens);
}

// One set of names for each line that the segments wrap into.
function drawNames(root) {
  const { rows } = root.data;
  const lines = Math.round(root.segments.offsetHeight / (root.segments.firstChild?.offsetHeight || Infinity));
  const build = () => el("div", { class: "stave" }, el("span"), rows.map(({ name }) => el("span", { title: name }, name)));
  reconcile(root.names, Array(lines).fill(JSON.stringify(rows.map(({ name }) => name))), build);
}

function point(root, cell) {
  const overlaps = ({ span }) => span.start < cell.span.end && cell.span.start < span.end;
  const others = cell ? [...cell.closest(".segment").querySelectorAll(".cell")].filter(overlaps) : [];
  light(root, cell ? [cell, ...others] : []);
  if (!cell?.token) return hideCard(root);
  const { row, id, mark } = cell.token;
  showTokenCard(root, cell.closest(".segment"), root.data.rows[row].cards, id, mark);
}

function summary(disagreements, hasText) {
  if (disagreements) return `${number(disagreements)} ${disagreements === 1 ? "disagreement" : "disagreements"}, in colour`;
  return hasText ? "They all cut this text at the same places." : "Type some text.";
}

function select(root, segment) {
  const { first, differs, before, disagreements, cuts } = root.data;
  const index = differs[segment - first] ? segment - first : null;
  root.current = index === null ? null : segment;
  root.segments.querySelector(".current")?.classList.remove("current");
  root.status.textContent = summary(disagreements, cuts.length > 1);
  if (index === null) return;
  root.segments.children[index].classList.add("current");
  // The page scrolls too, since the rows may reach below the window. The buttons stick to its top meanwhile.
  root.segments.children[index].scrollIntoView({ block: "nearest", inline: "nearest" });
  const ordinal = before + differs.slice(0, index + 1).filter(Boolean).length;
  root.status.textContent = `Disagreement ${number(ordinal)} of ${number(disagreements)}`;
}

// Selects the next or the previous disagreement. If that is in another part of the text, the server is asked for it.
function jump(root, forward, send) {
  const { first, differs, next, previous } = root.data;
  const here = differs.flatMap((differing, index) => (differing ? first + index : []));
  const target = forward
    ? (here.find((segment) => segment > (root.current ?? -1)) ?? next)
    : (here.findLast((segment) => segment < (root.current ?? -1)) ?? previous);
  if (here.includes(target)) return select(root, target);
  root.wanted = target;
  send("go", target);
}

function setUp(root, send) {
  const button = (text, onclick) => el("button", { type: "button", class: "small", onclick }, text);
  root.counts = el("ul", { class: "counts" });
  root.status = el("output", { class: "muted" });
  root.jumps = [button("Previous", () => jump(root, false, send)), button("Next disagreement", () => jump(root, true, send))];
  root.earlier = button("Earlier text", () => send("go", root.data.first - 1));
  root.later = button("Later text", () => send("go", root.data.first + root.data.differs.length));
  root.position = el("span", { class: "muted" });
  root.pager = el("div", { class: "bar" }, root.earlier, root.later, root.position);
  root.names = el("div", { class: "names", "aria-hidden": "true" });
  root.segments = el("div", { class: "segments", role: "group", "aria-label": "Aligned tokens" });
  root.score = el("div", { class: "score" }, root.names, root.segments);
  root.append(root.counts, el("div", { class: "bar jumps" }, root.jumps, root.status), root.score, root.pager);
  pointable(root.segments, (_, cell) => point(root, cell));
  new ResizeObserver(() => drawNames(root)).observe(root.segments);
}

export default function (root, data, { send }) {
  if (!changed(root, data)) return;
  if (!root.data) setUp(root, send);
  if (root.data?.part !== data.part) root.score.scrollTop = 0;
  root.data = data;
  point(root, null);
  const most = Math.max(1, ...data.rows.map(({ count }) => count));
  const drawCount = ({ name, count, lossy }) => {
    const figure = el("b", {}, `${lossy ? "† " : ""}${number(count)}`);
    return el("li", { style: `--share: ${(100 * count) / most}%` }, figure, " ", el("span", {}, name));
  };
  root.counts.replaceChildren(...data.rows.map(drawCount));
  root.style.setProperty("--rows", data.rows.length + 1);
  const all = segments(data);
  reconcile(root.segments, all.map((segment) => JSON.stringify(segment)), (index) => drawSegment(all[index]));
  drawNames(root);
  for (const button of root.jumps) button.disabled = !data.disagreements;
  root.pager.hidden = data.parts === 1;
  root.earlier.disabled = data.part === 0;
  root.later.disabled = data.part === data.parts - 1;
  root.position.textContent = `Part ${number(data.part + 1)} of ${number(data.parts)}. The counts cover the whole text.`;
  select(root, root.wanted ?? -1);
  root.wanted = null;
}
