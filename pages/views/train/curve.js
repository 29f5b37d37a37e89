// Tokens against steps, with a cursor. Texts differ in length, so each is drawn as a share of the most that it takes.
import { el, number, svg } from "../../components/base/dom.js";

const [WIDTH, HEIGHT] = [460, 190];
const [LEFT, RIGHT, TOP, BOTTOM] = [40, WIDTH - 14, 8, HEIGHT - 32];
const MOST_POINTS = 600;

function ticks(last) {
  const power = 10 ** Math.floor(Math.log10(last / 4));
  const stride = Math.max(1, [1, 2, 5, 10].find((factor) => factor * power >= last / 5) * power);
  return Array.from({ length: Math.floor(last / stride) + 1 }, (_, index) => index * stride);
}

// `curves` maps a name to the tokens after each step. Returns the chart, which has `show(step)`.
export function curve(curves, last, unit) {
  const x = (step) => LEFT + ((RIGHT - LEFT) * step) / last;
  const y = (share) => BOTTOM - (BOTTOM - TOP) * share;
  const series = Object.entries(curves).map(([name, tokens], index) => ({
    name,
    tokens,
    most: tokens.reduce((most, count) => Math.max(most, count)),
    line: svg("polyline", { class: `series-${index}` }),
    dot: svg("circle", { class: `series-${index}`, r: 4 }),
    figure: el("b"),
    key: el("span", { class: `key series-${index}` }),
  }));
  const grid = [0, 0.25, 0.5, 0.75, 1].map((share) => [
    svg("line", { x1: LEFT, x2: RIGHT, y1: y(share), y2: y(share) }),
    svg("text", { x: LEFT - 6, y: y(share) + 4, "text-anchor": "end" }, `${share * 100}%`),
  ]);
  const marks = ticks(last).map((at) => svg("text", { x: x(at), y: BOTTOM + 15, "text-anchor": "middle" }, number(at)));
  const axis = svg("text", { x: (LEFT + RIGHT) / 2, y: HEIGHT - 3, "text-anchor": "middle" }, unit);
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `Tokens against ${unit}` },
    grid,
    marks,
    axis,
    series.map(({ line, dot }) => [line, dot]),
  );
  const legend = series.map(({ name, key, figure }) => el("span", {}, key, `${name}: `, figure));
  const chart = el("div", { class: "curve" }, el("p", { class: "legend" }, legend), picture);

  chart.show = (current) => {
    const count = Math.min(current, MOST_POINTS);
    // Closer together at the start, where the curve bends.
    const spread = (index) => (current > MOST_POINTS ? Math.round(current * (index / count) ** 2) : index);
    const steps = Array.from({ length: count + 1 }, (_, index) => spread(index));
    for (const { tokens, most, line, dot, figure } of series) {
      line.setAttribute("points", steps.map((step) => `${x(step)},${y(tokens[step] / most)}`).join(" "));
      dot.setAttribute("cx", x(current));
      dot.setAttribute("cy", y(tokens[current] / most));
      figure.textContent = number(tokens[current]);
    }
  };
  return chart;
}
