// A merge tree, or the tokens that a lattice or longest match tried, as an SVG that can be saved.
import { changed, el, number, save, svg } from "./base/dom.js";
import { hideCard } from "./base/pointing.js";
import { hues, showTokenCard } from "./tokens.js";

const BOX = 28;
const GAP = 5;
const MARGIN = 4;
const ruler = document.createElement("canvas").getContext("2d");
const PAINTED = ["fill", "stroke"];
const COPIED = ["stroke-width", "stroke-dasharray", "font-size", "font-weight", "text-anchor", "direction", "opacity"];

// Bytes appear as bare hex digits here, in smaller type.
const lettering = (label) =>
  label.split(/([␣▁]+|‹[0-9A-F]{2}›)/).map((part, index) => {
    if (index % 2 === 0) return part;
    return part[0] !== "‹"
      ? svg("tspan", { class: "space" }, part)
      : svg("tspan", { class: "byte" }, `\u200a${part.slice(1, -1)}\u200a`);
  });

function width(label) {
  return ruler.measureText(label.replace(/‹([0-9A-F]{2})›/g, "$1")).width + 16;
}

// The x of each cut: columns are widened until every label fits over those that it spans.
function columns({ kind, cuts, nodes, characters }) {
  const column = new Map(cuts.map((cut, index) => [cut, index]));
  const widths = cuts.slice(1).map(() => (kind === "lattice" ? 50 : 36));
  const spans = [...nodes, ...characters.map(([start, end, label]) => ({ start, end, label }))];
  for (const { start, end, label } of spans.sort((a, b) => a.end - a.start - (b.end - b.start))) {
    const [first, stop] = [column.get(start), column.get(end)];
    const lack = width(label) + GAP - widths.slice(first, stop).reduce((a, b) => a + b, 0);
    for (let index = first; lack > 0 && index < stop; index++) widths[index] += lack / (stop - first);
  }
  let x = MARGIN;
  return new Map(cuts.map((cut, index) => [cut, (x += widths[index - 1] ?? 0)]));
}

// Returns the picture, which has `show(step)`.
export function diagram(root, data) {
  const { kind, nodes, steps, options, cards } = data;
  ruler.font = `16px ${getComputedStyle(root).getPropertyValue("--mono")}`;
  const xOf = columns(data);
  const isTree = kind === "tree";
  const tall = kind === "lattice" ? BOX + 15 : BOX;
  const pitch = tall + (isTree ? 18 : GAP);
  const top = Math.max(0, ...nodes.map((node) => node.level));
  const cut = new Set(nodes.flatMap((node) => [node.start, node.end]));
  const splits = ([start, end]) => data.cuts.some((at) => at > start && at < end && cut.has(at));
  const characters = isTree ? data.characters.filter(splits) : data.characters;
  // A tree grows up from its units. Bars hang below the text.
  const above = isTree ? MARGIN + 6 : 34;
  const floor = above + top * pitch + tall + (isTree || !top ? 0 : 8);
  const size = [xOf.get(data.cuts.at(-1)) + MARGIN, floor + (isTree && characters.length ? 32 : MARGIN)];

  const colours = hues(nodes.map((node) => node.id ?? 0));
  const links = [];
  const boxes = nodes.map((node, index) => {
    const [left, right] = [xOf.get(node.start), xOf.get(node.end) - GAP];
    const wide = isTree && node.parts ? Math.min(right - left, width(node.label) + 6) : right - left;
    const x = (node.x = (left + right) / 2);
    const y = (node.y = above + (isTree ? top - node.level : node.level) * pitch + (isTree || !node.level ? 0 : 8));
    const drop = (part) => `M${nodes[part].x} ${nodes[part].y}V${y + tall + 9}H${x}V${y + tall}`;
    links.push(node.parts && svg("path", { class: "link", d: node.parts.map(drop).join("") }));
    const box = svg(
      "g",
      { class: `node hue-${colours[index]} ${node.id == null ? "stray" : ""}` },
      svg("rect", { x: x - wide / 2, y, width: wide, height: tall, rx: 6 }),
      svg("text", { x, y: y + 19.5 }, lettering(node.label)),
      node.score != null && svg("text", { x, y: y + 37, class: "note" }, number(Math.round(node.score * 100) / 100)),
      node.parts && svg("circle", { cx: x - wide / 2 + 1, cy: y + 1, r: 7.5 }),
      node.parts && svg("text", { x: x - wide / 2 + 1, y: y + 4.5, class: "order" }, `${node.step}`),
    );
    box.onpointerenter = () =>
      node.id != null && box.matches(".seen, .best") && showTokenCard(root, box, cards, node.id);
    box.onpointerleave = () => hideCard(root);
    return box;
  });
  const text = characters.map(([start, end, label]) => {
    const [left, right] = [xOf.get(start), xOf.get(end) - GAP];
    return [
      isTree && svg("path", { class: "link seen", d: `M${left + 4} ${floor + 3}v4H${right - 4}v-4` }),
      svg("text", { x: (left + right) / 2, y: isTree ? floor + 26 : 22, class: "character" }, lettering(label)),
    ];
  });

  const picture = svg(
    "svg",
    { viewBox: `0 0 ${size.join(" ")}`, class: `diagram ${kind}`, role: "img" },
    links,
    text,
    boxes,
  );
  picture.style.setProperty("--width", size[0] / 16);
  picture.style.setProperty("--aspect", size[0] / size[1]);
  picture.show = (step) => {
    const held = new Set(steps[step].held);
    const spans = steps[step].options.map((option) => options[option].cuts).map((cuts) => `${cuts[0]} ${cuts.at(-1)}`);
    nodes.forEach((node, index) => {
      const place = spans.indexOf(`${node.start} ${node.end}`);
      const states = { seen: node.step <= step, held: held.has(index), best: place === 0, rival: !isTree && place > 0 };
      for (const part of [boxes[index], links[index]]) {
        for (const [name, on] of Object.entries(states)) part?.classList.toggle(name, on);
      }
    });
    picture.ariaLabel = `The pieces so far: ${[...held].map((index) => nodes[index].label).join(" ")}`;
    const frame = picture.parentElement;
    const best = picture.querySelector(".node.best")?.getBoundingClientRect();
    const view = frame?.getBoundingClientRect();
    if (view && best && (best.left < view.left || best.right > view.right))
      frame.scrollLeft += best.left - view.left - view.width / 3;
  };
  return picture;
}

// Slide programs read neither style sheets nor modern colours, so both are written out as plain attributes.
function portable(picture) {
  const pixel = el("canvas", { width: 1, height: 1 }).getContext("2d", { willReadFrequently: true });
  const paper = getComputedStyle(picture).getPropertyValue("--paper");
  const plain = (colour) => {
    if (colour === "none") return colour;
    for (pixel.fillStyle of [paper, colour]) pixel.fillRect(0, 0, 1, 1);
    return `rgb(${pixel.getImageData(0, 0, 1, 1).data.slice(0, 3).join(",")})`;
  };
  const copy = picture.cloneNode(true);
  const copies = [...copy.querySelectorAll("*")];
  [...picture.querySelectorAll("*")].forEach((node, index) => {
    if (node.matches(".node:not(.seen, .best), .link:not(.seen, .best)")) return copies[index].remove();
    const style = getComputedStyle(node);
    for (const name of PAINTED) copies[index].setAttribute(name, plain(style.getPropertyValue(name)));
    for (const name of COPIED) copies[index].setAttribute(name, style.getPropertyValue(name));
    copies[index].removeAttribute("class");
  });
  const { width, height } = picture.viewBox.baseVal;
  copy.removeAttribute("style");
  for (const [name, value] of Object.entries({ width, height, "font-family": "monospace" }))
    copy.setAttribute(name, value);
  copy.prepend(svg("rect", { width, height, fill: plain(paper) }));
  return new XMLSerializer().serializeToString(copy);
}

export function saveButton(picture, kind) {
  const onclick = () => save(`${kind}.svg`, "image/svg+xml", portable(picture));
  return el("button", { class: "small", onclick }, "Download SVG");
}

export default function (root, data) {
  if (!changed(root, data)) return;
  const picture = diagram(root, data);
  root.replaceChildren(el("div", { class: "frame" }, picture), saveButton(picture, data.kind));
  picture.show(data.steps.length - 1);
}
