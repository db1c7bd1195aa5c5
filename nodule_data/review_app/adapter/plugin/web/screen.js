// The judging screen: one item of the queue, large, with what is known about it in plain words.
import { html } from "./elements.js";
import { ask, mediaAddress } from "./server.js";
import { Stage } from "./stage.js";

const KEPT_IMAGES = 6;
const STATES = { seen: "Judged. No label changes.", pending: "Not in your files yet: run nodule-data apply.", applied: "Applied to your files." };
const HELP = [
  ["← →", "previous, next"],
  ["Drag", "draw a label (with Shift, inside another)"],
  ["Click", "select a box; drag a label to move it"],
  ["Wheel", "zoom; the right button pans"],
  ["W", "whole image, and back"],
];

export class Screen {
  position = -1; // in the queue; -1 while the screen is closed
  selected = null; // the box that a verdict goes to
  images = new Map(); // promises of decoded pixels, by file

  constructor(queue, onSelect, onDraw) {
    this.queue = queue;
    this.stage = new Stage(onSelect, onDraw);
    this.facts = html("div", { id: "nd-facts" });
    this.classMenu = html("select", { "aria-label": "Class of new labels", change: () => this.classMenu.blur() });
    this.classKeys = html("div");
    const help = HELP.map(([key, text]) => html("div", {}, html("kbd", {}, key), ` ${text}`));
    const tools = html("div", { class: "nd-help" }, html("label", {}, "New labels are ", this.classMenu), this.classKeys, ...help);
    this.element = html("div", { id: "nd-screen", hidden: "" }, this.stage.element, html("aside", {}, this.facts, tools));
    document.body.append(this.element);
  }

  get isOpen() {
    return this.position >= 0;
  }

  get item() {
    return this.queue.items[this.position];
  }

  get target() {
    return { image: this.item.image, box: this.selected };
  }

  setLegend(legend) {
    this.legend = legend;
    this.classMenu.replaceChildren(...legend.classes.map((value) => html("option", { value }, value)));
    const key = (name, index) => html("span", {}, html("kbd", {}, index + 1), ` ${name} `);
    this.classKeys.replaceChildren(...legend.classes.slice(0, 9).map(key));
  }

  close() {
    this.position = -1;
    this.element.hidden = true;
  }

  async goTo(position) {
    const item = this.queue.items[position];
    const picture = await ask("picture", { target: item });
    const pixels = await this.pixels(picture.file);
    // Only now, so that no verdict goes to an item that is not on the screen.
    Object.assign(this, { position, selected: item.box, picture, whole: !item.box });
    this.element.hidden = false;
    this.render(pixels);
    this.frame();
    const own = this.box(item.box);
    if (own && this.legend.classes.includes(own.label)) this.classMenu.value = own.label;
    this.element.dataset.item = item.tile;
    this.fetchAhead();
  }

  // Show the same item again, after a change or with another box selected.
  async refresh(selected = this.selected) {
    this.picture = await ask("picture", { target: { image: this.item.image, box: selected } });
    this.selected = this.box(selected) ? selected : this.item.box;
    this.render(this.stage.pixels);
  }

  toggleWhole() {
    this.whole = !this.whole;
    this.frame();
  }

  box(id) {
    return this.picture.boxes.find((box) => box.id === id);
  }

  // The box with that id, and those that explain it.
  withRelated(id) {
    const related = this.box(id)?.related ?? [];
    return this.picture.boxes.filter((box) => box.id === id || related.includes(box.id));
  }

  frame() {
    const boxes = this.withRelated(this.selected);
    if (this.whole || !boxes.length) this.stage.frameAll();
    else this.stage.frameBoxes(boxes);
  }

  // Resolves to null for an image that cannot be shown.
  pixels(file) {
    const loading = this.images.get(file) ?? fetch(mediaAddress(file)).then((reply) => reply.blob()).then(createImageBitmap).catch(() => null);
    this.images.delete(file);
    this.images.set(file, loading);
    if (this.images.size > KEPT_IMAGES) this.images.delete(this.images.keys().next().value);
    return loading;
  }

  fetchAhead() {
    const next = this.queue.items[this.queue.nextOpen(this.position)];
    if (next && next.image !== this.item.image) {
      ask("picture", { target: next }).then(({ file }) => this.pixels(file), () => {}); // going there reports a failure
    }
  }

  render(pixels) {
    const inFocus = new Set([...this.withRelated(this.item.box), ...this.withRelated(this.selected)]);
    // A right prediction only repeats its label, and on a crowded plate it would hide the errors.
    const shown = this.picture.boxes.filter((box) => inFocus.has(box) || !box.role.endsWith("right"));
    const boxes = shown.map((box) => ({
      ...box,
      colour: this.legend.roles[box.role].colour,
      caption: inFocus.has(box) && [box.label, box.score?.toFixed(2), box.deleted && "(deleted)"].filter(Boolean).join(" "),
      selected: box.id === this.selected,
      faint: inFocus.size ? !inFocus.has(box) : box.role === "found",
    }));
    this.stage.show(pixels, this.picture.size, boxes);
    const line = (kind, text) => (text ? [html("p", { class: `nd-${kind}` }, text)] : []);
    const box = this.box(this.selected);
    const state = this.queue.stateOf(this.target);
    const tags = (box ?? this.picture).tags;
    this.facts.replaceChildren(
      ...line("place", `${this.position + 1} of ${this.queue.items.length} · ${this.picture.name} · ${this.picture.split}`),
      html("h2", {}, box ? box.why || this.legend.roles[box.role].name : "Whole image"),
      ...line("refused", !pixels && `${this.picture.file} cannot be shown. Was it moved or damaged?`),
      ...line("text", box ? box.explanation : "Click a box to judge it, or drag to draw a label."),
      ...line("text", !box && this.picture.findings),
      ...this.withRelated(this.selected).map((box) => this.describe(box)),
      ...line("offer", !state && `Accept: ${this.picture.offer}`),
      ...line(state, state && `${tags.length ? `${tags.join(", ")}: ` : ""}${STATES[state]}`),
    );
  }

  describe({ role, label, score }) {
    const { name, colour } = this.legend.roles[role];
    const threshold = new Map(this.legend.thresholds[role.startsWith("other_") ? 1 : 0]).get(label);
    const figures = score === null ? "" : `, score ${score.toFixed(3)} (threshold ${threshold?.toFixed(3) ?? "not known"})`;
    return html("p", {}, html("i", { style: `border-color: ${colour}` }), `${name} · ${label}${figures}`);
  }
}
