// The picture and its boxes: zoom and pan, and drawing, moving and resizing with the mouse.
import { html, svg } from "./elements.js";

const GRIP = 8; // screen pixels within which an edge is caught
const DRAG = 4; // screen pixels that make a drag out of a click
const MARGIN = 2.5; // the window is this many times as large as the boxes that it is about
const SMALLEST_WINDOW = 96; // image pixels
const CURSORS = { 0: "ew", 2: "ew", 1: "ns", 3: "ns", "01": "nwse", 23: "nwse", "03": "nesw", 12: "nesw" };

const area = ([x0, y0, x1, y1]) => (x1 - x0) * (y1 - y0);
const holds = ([x0, y0, x1, y1], [x, y], slack) => x > x0 - slack && x < x1 + slack && y > y0 - slack && y < y1 + slack;
const ordered = ([x0, y0, x1, y1]) => [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];

export class Stage {
  scale = 1; // screen pixels for one of the image's
  origin = [0, 0]; // where the image's corner is on the stage
  boxes = [];

  // `onSelect(box or undefined)`, and `onDraw(label or null for a new one, xyxy)`.
  constructor(onSelect, onDraw) {
    Object.assign(this, { onSelect, onDraw, canvas: html("canvas"), overlay: svg("svg") });
    const events = {
      pointerdown: (event) => this.press(event),
      pointermove: (event) => this.move(event),
      pointerup: (event) => this.release(event),
      wheel: (event) => this.zoom(event),
      contextmenu: (event) => event.preventDefault(),
    };
    this.element = html("div", { id: "nd-stage", ...events }, this.canvas, this.overlay);
    new ResizeObserver(() => this.window && this.frame(this.window)).observe(this.element);
  }

  // Each box has `colour`, `caption`, `selected` and `faint` as well as what the server gives.
  show(pixels, size, boxes) {
    Object.assign(this, { pixels, size, boxes });
    this.paint();
  }

  frameBoxes(boxes) {
    const edge = (pick, index) => pick(...boxes.map((box) => box.xyxy[index]));
    const window = [0, 1].map((axis) => {
      const [low, high] = [edge(Math.min, axis), edge(Math.max, axis + 2)];
      const length = Math.min(Math.max((high - low) * MARGIN, SMALLEST_WINDOW), this.size[axis]);
      const start = Math.max(Math.min((low + high - length) / 2, this.size[axis] - length), 0);
      return [start, start + length];
    });
    this.frame([window[0][0], window[1][0], window[0][1], window[1][1]]);
  }

  frameAll() {
    this.frame([0, 0, ...this.size]);
  }

  frame(window) {
    const [x0, y0, x1, y1] = (this.window = window);
    const { clientWidth: width, clientHeight: height } = this.element;
    this.scale = 0.94 * Math.min(width / (x1 - x0), height / (y1 - y0));
    this.origin = [(width - (x0 + x1) * this.scale) / 2, (height - (y0 + y1) * this.scale) / 2];
    this.paint();
  }

  paint() {
    const ratio = devicePixelRatio;
    Object.assign(this.canvas, { width: this.element.clientWidth * ratio, height: this.element.clientHeight * ratio });
    const context = this.canvas.getContext("2d");
    context.scale(ratio, ratio);
    if (this.pixels) context.drawImage(this.pixels, ...this.origin, ...this.size.map((length) => length * this.scale));
    this.paintBoxes();
  }

  paintBoxes() {
    const dragged = this.drag?.xyxy;
    const boxes = this.boxes.map((box) => (dragged && box === this.drag.box ? { ...box, xyxy: dragged } : box));
    if (dragged && !this.drag.box) boxes.push({ id: "new", xyxy: dragged, colour: "#fff" });
    boxes.sort((a, b) => !!a.selected - !!b.selected);
    this.overlay.replaceChildren(...boxes.map((box) => this.drawing(box)));
  }

  drawing(box) {
    const [x0, y0, x1, y1] = box.xyxy.map((value, index) => value * this.scale + this.origin[index % 2]);
    const place = { x: x0, y: y0, width: x1 - x0, height: y1 - y0 };
    const looks = ["selected", "faint", "deleted", "is_label"].filter((name) => box[name]).join(" ");
    // A rim of the opposite shade keeps each colour clear on any metal.
    const group = svg("g", { "data-box": box.id, class: `${looks} ${box.role ?? ""}` });
    // An outline's points are shares of its box, which is then drawn thin.
    const rings = (box.outline ?? []).map((ring) => ring.map(([x, y]) => [x0 + x * place.width, y0 + y * place.height]));
    const [tag, shape] = rings.length ? ["path", { d: rings.map((ring) => `M${ring.join("L")}Z`).join("") }] : ["rect", place];
    if (rings.length) group.append(svg("rect", { ...place, class: "frame", stroke: box.colour }));
    group.append(svg(tag, { ...shape, class: "rim" }), svg(tag, { ...shape, class: "line", stroke: box.colour }));
    if (box.selected && box.is_label) {
      for (const cx of [x0, x1]) for (const cy of [y0, y1]) group.append(svg("circle", { cx, cy, r: 5 }));
    }
    // Labels are named above and predictions below, since the two often lie on each other.
    const y = box.is_label ? Math.max(y0 - 9, 15) : y1 + (box.role?.startsWith("other_") ? 40 : 20);
    if (box.caption) group.append(svg("text", { x: x0, y }, box.caption));
    return group;
  }

  toImage(event) {
    const { left, top } = this.element.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top].map((value, axis) => (value - this.origin[axis]) / this.scale);
  }

  // The selected label, if the pointer is on it, and which of its edges a drag from there would move.
  grip(event) {
    const [point, slack] = [this.toImage(event), GRIP / this.scale];
    const box = this.boxes.find((box) => box.selected && box.is_label && !box.deleted && holds(box.xyxy, point, slack));
    if (!box || event.shiftKey) return { box: null, edges: [2, 3] };
    const distance = (edge) => Math.abs(box.xyxy[edge] - point[edge % 2]);
    const near = [0, 1, 2, 3].filter((edge) => distance(edge) < Math.min(slack, distance((edge + 2) % 4)));
    return { box, edges: near.length ? near : [0, 1, 2, 3] };
  }

  press(event) {
    if (!this.pixels) return;
    const start = this.toImage(event);
    this.drag = event.button ? { pan: true, start } : { start, ...this.grip(event) };
    this.element.setPointerCapture(event.pointerId);
  }

  move(event) {
    if (!this.drag) {
      const { box, edges } = this.grip(event);
      this.element.style.cursor = !box ? "crosshair" : edges.length > 2 ? "move" : `${CURSORS[edges.join("")]}-resize`;
      return;
    }
    const { pan, start, box, edges } = this.drag;
    const shift = this.toImage(event).map((value, axis) => value - start[axis]);
    if (pan) {
      this.origin = this.origin.map((value, axis) => value + shift[axis] * this.scale);
      this.paint();
    } else if (this.drag.xyxy || Math.hypot(...shift) * this.scale > DRAG) {
      const from = box?.xyxy ?? [...start, ...start];
      this.drag.xyxy = ordered(from.map((value, edge) => value + (edges.includes(edge) ? shift[edge % 2] : 0)));
      this.paintBoxes();
    }
  }

  release() {
    const { pan, start, box, xyxy } = this.drag ?? { pan: true };
    this.drag = null;
    if (pan) return;
    if (xyxy) return this.onDraw(box, xyxy.map((value) => Math.round(value * 100) / 100));
    // A click takes the smallest box under it, and each further click the next one.
    const under = this.boxes.filter((box) => holds(box.xyxy, start, DRAG / this.scale));
    under.sort((a, b) => area(a.xyxy) - area(b.xyxy));
    this.onSelect(under[(under.findIndex((box) => box.selected) + 1) % under.length]);
  }

  zoom(event) {
    event.preventDefault();
    const [point, scale] = [this.toImage(event), this.scale * (event.deltaY < 0 ? 1.25 : 0.8)];
    this.origin = this.origin.map((value, axis) => value + point[axis] * (this.scale - scale));
    this.scale = scale;
    this.paint();
  }
}
