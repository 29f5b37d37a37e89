// A merge tree, or the tokens that a lattice or longest match tried, as an SVG that can be saved.
import { changed, el, number, save, svg } from "./base/dom.js";
import { hideCard } from "./base/pointing.js";
import { hues, showTokenCard } from "./tokens.js";

const BOX_HEIGHT = 28;
const GAP = 5;
const MARGIN = 4;
const ruler = document.createElement("canvas").getContext("2d");
// The styles that a saved picture needs.
const COLOUR_STYLES = ["fill", "stroke"];
const OTHER_STYLES = [
  "stroke-width",
  "stroke-dasharray",
  "font-size",
  "font-weight",
  "text-anchor",
  "direction",
  "opacity",
];

// A label as SVG text. Spaces are set apart, and bytes appear as bare hex digits in smaller type.
function labelParts(label) {
  return label.split(/([␣▁]+|‹[0-9A-F]{2}›)/).map((part, index) => {
    if (index % 2 === 0) return part;
    if (part[0] === "‹") return svg("tspan", { class: "byte" }, `\u200a${part.slice(1, -1)}\u200a`);
    return svg("tspan", { class: "space" }, part);
  });
}

function labelWidth(label) {
  return ruler.measureText(label.replace(/‹([0-9A-F]{2})›/g, "$1")).width + 16;
}

// Maps each cut in the text to its x. There is a column between each two cuts.
// Labels are taken from the shortest span up, and each widens the columns under it until it fits.
function cutPositions({ kind, cuts, nodes, characters }) {
  const columnAt = new Map(cuts.map((cut, index) => [cut, index]));
  const widths = cuts.slice(1).map(() => (kind === "lattice" ? 50 : 36));
  const spans = [...nodes, ...characters.map(([start, end, label]) => ({ start, end, label }))];
  const spanLength = (span) => span.end - span.start;
  spans.sort((a, b) => spanLength(a) - spanLength(b));
  for (const { start, end, label } of spans) {
    const first = columnAt.get(start);
    const stop = columnAt.get(end);
    const available = widths.slice(first, stop).reduce((sum, width) => sum + width, 0);
    const shortfall = labelWidth(label) + GAP - available;
    if (shortfall > 0) {
      for (let index = first; index < stop; index++) widths[index] += shortfall / (stop - first);
    }
  }

  const positions = new Map();
  let x = MARGIN;
  cuts.forEach((cut, index) => {
    positions.set(cut, x);
    x += widths[index];
  });
  return positions;
}

// The characters that a node starts or ends inside. A tree writes only these under its bytes.
function dividedCharacters({ cuts, nodes, characters }) {
  const edges = new Set(nodes.flatMap((node) => [node.start, node.end]));
  return characters.filter(([start, end]) => cuts.some((cut) => cut > start && cut < end && edges.has(cut)));
}

// Where everything goes. A tree grows upwards from level 0. The other kinds hang their levels below the text.
function layoutOf(data) {
  const isTree = data.kind === "tree";
  const xOf = cutPositions(data);
  const characters = isTree ? dividedCharacters(data) : data.characters;
  const boxHeight = data.kind === "lattice" ? BOX_HEIGHT + 15 : BOX_HEIGHT; // A lattice's boxes also show a score.
  const levelHeight = boxHeight + (isTree ? 18 : GAP);
  const lastLevel = Math.max(0, ...data.nodes.map((node) => node.level));
  const yOf = (level) => {
    if (isTree) return MARGIN + 6 + (lastLevel - level) * levelHeight;
    const gapBelowFirstLevel = level > 0 ? 8 : 0;
    return 34 + level * levelHeight + gapBelowFirstLevel;
  };
  const centreOf = ({ start, end }) => (xOf.get(start) + (xOf.get(end) - GAP)) / 2;
  const bottom = yOf(isTree ? 0 : lastLevel) + boxHeight;
  const width = xOf.get(data.cuts.at(-1)) + MARGIN;
  const height = bottom + (isTree && characters.length ? 32 : MARGIN);
  return { isTree, characters, xOf, yOf, centreOf, boxHeight, bottom, width, height };
}

// A node's box and label. A merged node also gets a badge with the number of its step.
function drawBox(node, hue, { isTree, xOf, yOf, centreOf, boxHeight }) {
  const x = centreOf(node);
  const y = yOf(node.level);
  const spanWidth = xOf.get(node.end) - GAP - xOf.get(node.start);
  const width = isTree && node.parts ? Math.min(spanWidth, labelWidth(node.label) + 6) : spanWidth;
  const left = x - width / 2;
  return svg(
    "g",
    { class: `node hue-${hue} ${node.id == null ? "stray" : ""}` },
    svg("rect", { x: left, y, width, height: boxHeight, rx: 6 }),
    svg("text", { x, y: y + 19.5 }, labelParts(node.label)),
    node.score != null && svg("text", { x, y: y + 37, class: "note" }, number(Math.round(node.score * 100) / 100)),
    node.parts && svg("circle", { cx: left + 1, cy: y + 1, r: 7.5 }),
    node.parts && svg("text", { x: left + 1, y: y + 4.5, class: "order" }, `${node.step}`),
  );
}

// The lines that join a merged node to its parts, or null for a node that has none.
function drawLink(node, nodes, { yOf, centreOf, boxHeight }) {
  if (!node.parts) return null;
  const boxBottom = yOf(node.level) + boxHeight;
  const lineFrom = (part) => `M${centreOf(part)} ${yOf(part.level)}V${boxBottom + 9}H${centreOf(node)}V${boxBottom}`;
  return svg("path", { class: "link", d: node.parts.map((index) => lineFrom(nodes[index])).join("") });
}

// One character of the text. In a tree it stands at the bottom, under a bracket around its bytes.
function drawCharacter([start, end, label], { isTree, xOf, centreOf, bottom }) {
  const y = isTree ? bottom + 26 : 22;
  const text = svg("text", { x: centreOf({ start, end }), y, class: "character" }, labelParts(label));
  if (!isTree) return text;
  const left = xOf.get(start);
  const right = xOf.get(end) - GAP;
  const bracket = svg("path", { class: "link seen", d: `M${left + 4} ${bottom + 3}v4H${right - 4}v-4` });
  return [bracket, text];
}

// Sets the classes that show one step: which nodes exist by then, which are held, and which compete.
function markStep({ kind, nodes, steps, options }, step, boxes, links) {
  const held = new Set(steps[step].held);
  // The spans of this step's options, best first.
  const spans = steps[step].options.map((option) => {
    const { cuts } = options[option];
    return `${cuts[0]} ${cuts.at(-1)}`;
  });
  nodes.forEach((node, index) => {
    const place = spans.indexOf(`${node.start} ${node.end}`);
    const states = {
      seen: node.step <= step,
      held: held.has(index),
      best: place === 0,
      rival: kind !== "tree" && place > 0,
    };
    for (const [name, isOn] of Object.entries(states)) {
      boxes[index].classList.toggle(name, isOn);
      links[index]?.classList.toggle(name, isOn);
    }
  });
}

function scrollToBest(picture) {
  const frame = picture.parentElement;
  const best = picture.querySelector(".node.best")?.getBoundingClientRect();
  const view = frame?.getBoundingClientRect();
  if (view && best && (best.left < view.left || best.right > view.right)) {
    frame.scrollLeft += best.left - view.left - view.width / 3;
  }
}

// Returns the picture, an SVG element with the extra method `show(step)`.
export function diagram(root, data) {
  const { kind, nodes, steps, cards } = data;
  ruler.font = `16px ${getComputedStyle(root).getPropertyValue("--mono")}`;
  const layout = layoutOf(data);
  const colours = hues(nodes.map((node) => node.id ?? 0));
  const links = nodes.map((node) => drawLink(node, nodes, layout));
  const text = layout.characters.map((character) => drawCharacter(character, layout));
  const boxes = nodes.map((node, index) => {
    const box = drawBox(node, colours[index], layout);
    box.onpointerenter = () => {
      if (node.id != null && box.matches(".seen, .best")) showTokenCard(root, box, cards, node.id);
    };
    box.onpointerleave = () => hideCard(root);
    return box;
  });

  const attributes = { viewBox: `0 0 ${layout.width} ${layout.height}`, class: `diagram ${kind}`, role: "img" };
  const picture = svg("svg", attributes, links, text, boxes);
  picture.style.setProperty("--width", layout.width / 16);
  picture.style.setProperty("--aspect", layout.width / layout.height);
  picture.show = (step) => {
    markStep(data, step, boxes, links);
    const heldLabels = [...new Set(steps[step].held)].map((index) => nodes[index].label);
    picture.ariaLabel = `The pieces so far: ${heldLabels.join(" ")}`;
    scrollToBest(picture);
  };
  return picture;
}

// Returns the picture as the text of an SVG file.
// Slide programs read neither style sheets nor modern colours, so both are written out as plain attributes.
function asSvgFile(picture) {
  const pixel = el("canvas", { width: 1, height: 1 }).getContext("2d", { willReadFrequently: true });
  const paper = getComputedStyle(picture).getPropertyValue("--paper");
  // Painting a colour over the paper and reading it back gives plain, opaque RGB.
  const asRgb = (colour) => {
    if (colour === "none") return colour;
    for (const layer of [paper, colour]) {
      pixel.fillStyle = layer;
      pixel.fillRect(0, 0, 1, 1);
    }
    const [red, green, blue] = pixel.getImageData(0, 0, 1, 1).data;
    return `rgb(${red},${green},${blue})`;
  };

  const file = picture.cloneNode(true);
  const copies = file.querySelectorAll("*");
  picture.querySelectorAll("*").forEach((original, index) => {
    const copy = copies[index];
    if (original.matches(".node:not(.seen, .best), .link:not(.seen, .best)")) {
      copy.remove();
      return;
    }
    const style = getComputedStyle(original);
    for (const name of COLOUR_STYLES) copy.setAttribute(name, asRgb(style.getPropertyValue(name)));
    for (const name of OTHER_STYLES) copy.setAttribute(name, style.getPropertyValue(name));
    copy.removeAttribute("class");
  });

  const { width, height } = picture.viewBox.baseVal;
  file.removeAttribute("style");
  file.setAttribute("width", width);
  file.setAttribute("height", height);
  file.setAttribute("font-family", "monospace");
  file.prepend(svg("rect", { width, height, fill: asRgb(paper) }));
  return new XMLSerializer().serializeToString(file);
}

export function saveButton(picture, kind) {
  const onclick = () => save(`${kind}.svg`, "image/svg+xml", asSvgFile(picture));
  return el("button", { class: "small", onclick }, "Download SVG");
}

export default function (root, data) {
  if (!changed(root, data)) return;
  const picture = diagram(root, data);
  root.replaceChildren(el("div", { class: "frame" }, picture), saveButton(picture, data.kind));
  picture.show(data.steps.length - 1);
}
