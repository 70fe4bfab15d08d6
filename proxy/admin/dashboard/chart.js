// A figure, and under it an area chart of the last two minutes.

import { element, find } from "./dom.js";

/**
 * `value` is drawn as the cache's part of `total`, or as a loss if it is below zero. Either is NaN
 * where nothing is known.
 * @typedef {{time: number, value: number, total: number}} Point
 * @typedef {object} Style
 * @property {(value: number) => string} format
 * @property {(peak: number) => number} ceiling The top of the scale.
 * @property {(point: Point) => string} read What the figure says of a moment.
 */

export const SPAN = 120; // seconds

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 */
function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

/**
 * Splits a line at its unknown heights.
 * @param {number[][]} line
 */
function runsOf(line) {
  /** @type {number[][][]} */
  const runs = [[]];
  for (const [x, y] of line) {
    if (Number.isNaN(y)) runs.push([]);
    else runs[runs.length - 1].push([x, y]);
  }
  return runs.filter((run) => run.length);
}

export class Chart {
  /** @type {Point[]} */
  #points = [];
  /** @type {number | null} How many seconds back the pointer is. */
  #pointedAt = null;
  #style;
  #figure = element("b", "figure");
  #moment = element("span", "soft");
  #summary = element("p", "soft");
  #scale = element("span", "scale");
  #cursor = shape("path", { class: "cursor" });
  #layers = ["loss", "miss", "hit"].map((kind) =>
    [shape("path", { class: `area ${kind}` }), shape("path", { class: `line ${kind}` })]);

  /**
   * @param {string} id
   * @param {Style} style
   */
  constructor(id, style) {
    this.#style = style;
    const drawing = shape("svg", { viewBox: `0 0 ${SPAN} 100`, preserveAspectRatio: "none" });
    drawing.append(shape("path", { class: "grid", d: `M0 0H${SPAN}M0 50H${SPAN}M0 100H${SPAN}` }),
      ...this.#layers.flat(), this.#cursor);
    const axis = element("p", "axis", element("span", "", "2 min ago"), element("span", "", "now"));
    const plot = element("div", "plot", this.#scale, drawing, axis);
    plot.setAttribute("aria-hidden", "true");
    plot.addEventListener("pointermove", ({ clientX }) => {
      const { right, width } = drawing.getBoundingClientRect();
      this.#pointedAt = (right - clientX) / width * SPAN;
      this.#showFigure();
    });
    plot.addEventListener("pointerleave", () => {
      this.#pointedAt = null;
      this.#showFigure();
    });
    find(id, HTMLElement).append(
      element("p", "", this.#figure, " ", this.#moment), this.#summary, plot);
  }

  /**
   * @param {Point[]} points Oldest first, with times in seconds from now.
   * @param {string} summary
   */
  show(points, summary) {
    this.#points = points;
    const top = this.#style.ceiling(
      Math.max(0, ...points.map(({ value, total }) => Math.max(total, -value) || 0)));
    // With a loss to show, zero moves up to the middle line of the grid.
    const hasLoss = points.some(({ value }) => value < 0);
    const zero = hasLoss ? 50 : 100;
    /** @type {(height: (point: Point) => number) => number[][][]} */
    const runs = (height) =>
      runsOf(points.map((each) => [SPAN + each.time, zero - zero * height(each) / top]));
    const total = runs((each) => each.total);
    const gain = runs(({ value }) => Math.max(value, 0));
    const loss = hasLoss ? runs(({ value }) => Math.min(value, 0)) : [];
    const floor = gain.map((run) => run.map(([x]) => [x, zero]));
    [[loss, floor], [total, gain], [gain, floor]].forEach(([edge, base], layer) => {
      const [area, line] = this.#layers[layer];
      area.setAttribute("d", edge.map((run, index) =>
        `M${[...run, ...[...base[index] ?? []].reverse()].join(" ")}Z`).join(""));
      line.setAttribute("d", edge.map((run) => `M${run.join(" ")}`).join(""));
    });
    this.#scale.textContent = `${hasLoss ? "±" : ""}${this.#style.format(top)}`;
    this.#summary.textContent = summary;
    this.#showFigure();
  }

  #showFigure() {
    const back = this.#pointedAt;
    const pointed = back === null ? undefined : this.#points.find(({ time }) => time >= -back);
    const point = pointed ?? this.#points.at(-1);
    const isKnown = point && !Number.isNaN(point.total);
    this.#figure.textContent = isKnown ? this.#style.read(point) : "–";
    this.#figure.classList.toggle("error", point !== undefined && point.value < 0);
    this.#moment.textContent = pointed?.time ? `${Math.round(-pointed.time)} s ago` : "now";
    this.#cursor.setAttribute("d", pointed ? `M${SPAN + pointed.time} 0V100` : "");
  }
}
