// Turns keys, buttons and drags into requests. In the grid they act on the selection, and on the screen on its box.
import { askClass, Bar, COMMANDS } from "./bar.js";
import { Queue } from "./queue.js";
import { Screen } from "./screen.js";
import { ask } from "./server.js";

const KEYS = Object.fromEntries(COMMANDS.map(([name, , key]) => [key.toLowerCase(), name]));
const SCREEN_KEYS = { escape: "open", arrowleft: "previous", arrowright: "next", " ": "next", w: "whole", delete: "delete" };
const SAID = { accept: "Accepted", add: "Added", reject: "Rejected", delete: "Deleted", hard: "Starred", clear: "Cleared" };

export class Controller {
  queue = new Queue();
  work = Promise.resolve();

  // `app` is the bridge to FiftyOne in `start.js`.
  constructor(app) {
    this.app = app;
    this.bar = new Bar((command) => this.run(command));
    const onSelect = (box) => this.inTurn(() => this.screen.refresh(box?.id ?? this.screen.item.box));
    this.screen = new Screen(this.queue, onSelect, (box, xyxy) => this.inTurn(() => this.draw(box, xyxy)));
    // In the capture phase, ahead of FiftyOne's own handlers.
    addEventListener("keydown", (event) => this.onKey(event), true);
    addEventListener("click", (event) => this.onClick(event), true);
    addEventListener("focus", () => this.view && this.inTurn(() => this.survey())); // `apply` may have run meanwhile
    // FiftyOne's tag menu gives verdicts too.
    const tagged = (entries) => entries.getEntries().some(({ name }) => name.endsWith("/tag"));
    new PerformanceObserver((entries) => tagged(entries) && this.inTurn(() => this.survey())).observe({ type: "resource" });
  }

  // One step at a time, in the order asked, so that fast keys are neither lost nor mixed up.
  inTurn(step) {
    this.work = this.work.then(step).catch((error) => this.bar.say(error.message, true));
    this.work.then(() => this.bar.showCounts(this.queue));
  }

  appChanged({ view }) {
    const wanted = (this.wanted = JSON.stringify(view));
    if (view.dataset) this.inTurn(() => wanted === this.wanted && !this.screen.isOpen && this.follow(view));
  }

  async follow(view) {
    if (JSON.stringify(view) === JSON.stringify(this.view)) return;
    this.view = null;
    this.bar.say("");
    this.queue.items = [];
    const { items, legend } = await ask("items", view);
    this.view = view;
    this.queue.items = items;
    this.bar.showLegend(legend);
    this.screen.setLegend(legend);
    await this.survey();
  }

  async survey() {
    this.queue.update(await ask("survey"));
    await (this.screen.isOpen ? this.screen.refresh() : this.updateGrid());
  }

  async updateGrid() {
    const tiles = await ask("tiles", { stages: this.view.stages });
    if (tiles.length) await this.app.swapTiles(tiles);
  }

  onKey(event) {
    const typing = "input:not([type=checkbox]), textarea, select, dialog, [contenteditable], [role=dialog], [role=listbox]";
    if (event.target.closest?.(typing)) return;
    const command = this.commandFor(event);
    if (command || this.screen.isOpen) event.stopImmediatePropagation();
    if (!command) return;
    event.preventDefault();
    // A key that is held down may move on, but gives one verdict only.
    if (!event.repeat || ["previous", "next"].includes(command)) this.run(command);
  }

  commandFor({ key, code, ctrlKey, metaKey, altKey, target }) {
    // With a keyboard for another script, the place of the key counts.
    const name = (/^[ -~]+$/.test(key) && key !== "Process" ? key : code.replace(/^(Key|Digit)/, "")).toLowerCase();
    if (ctrlKey || metaKey || altKey) return name === "z" && !altKey ? "undo" : null;
    if (!this.screen.isOpen) return name === "enter" && target.closest?.("button, a") ? null : KEYS[name];
    const picked = /^[1-9]$/.test(name) && this.screen.legend.classes[name - 1];
    return picked ? `class:${picked}` : (SCREEN_KEYS[name] ?? KEYS[name]);
  }

  // FiftyOne's own editor works on a patch, which is a copy. Ours works on the image, from every view.
  onClick(event) {
    if (!event.target.closest?.('[data-cy="annotate"]')) return;
    event.stopImmediatePropagation();
    this.run("open");
  }

  run(command) {
    this.inTurn(() => (this.screen.isOpen ? this.onScreen(command) : this.inGrid(command)));
  }

  async inGrid(command) {
    const { view, openTile, selectedTiles, selectedBoxes } = await this.app.read();
    await this.follow(view);
    const item = (tile) => this.queue.items[this.queue.positionOfTile(tile)];
    if (command === "open") return this.open(openTile ?? selectedTiles[0]);
    if (openTile && !selectedBoxes.length && item(openTile)?.box && !["undo", "labelme"].includes(command)) {
      await this.open(openTile); // from here, a verdict moves on by itself
      return this.onScreen(command);
    }
    const boxes = selectedBoxes.map(({ tile, box }) => ({ ...item(tile), box }));
    const targets = boxes.length ? boxes : (openTile ? [openTile] : selectedTiles).map(item);
    if (!(await this.act(command, targets.filter((target) => target?.image)))) return;
    await this.app.deselect();
    await this.updateGrid();
  }

  async open(tile) {
    if (!this.queue.items.length) throw new Error("This view is empty. Choose another at the top of the sidebar.");
    await this.screen.goTo(Math.max(tile ? this.queue.positionOfTile(tile) : this.queue.nextOpen(-1), 0));
    document.activeElement?.blur();
    this.bar.showScreenOpen(true);
    await this.app.closeImage();
  }

  async onScreen(command) {
    const { screen, queue } = this;
    if (command === "open") {
      screen.close();
      this.bar.showScreenOpen(false);
      return this.updateGrid();
    }
    if (["whole", "previous", "next"].includes(command)) this.bar.say("");
    if (command === "whole") return screen.toggleWhole();
    if (command === "previous" || command === "next") {
      return screen.goTo((screen.position + (command === "next" ? 1 : -1) + queue.items.length) % queue.items.length);
    }
    if (!screen.stage.pixels && command !== "undo") throw new Error("This image cannot be shown, so it takes no verdict.");
    const { item, target } = screen;
    const wasOpen = !queue.stateOf(item);
    const report = await this.act(command, [target]);
    if (!report) return;
    if (command === "undo") return this.returnTo(report.target);
    // A verdict on the box next to the item may settle the item too.
    const done = queue.stateOf(item) && (target.box === item.box || (item.box && wasOpen)) && command !== "clear";
    const next = done ? queue.nextOpen(screen.position) : -1;
    if (next >= 0) return screen.goTo(next);
    if (done) this.bar.say(`This view is done. Changes that wait for \`nodule-data apply\`: ${queue.waiting}.`);
    return screen.refresh(item.box);
  }

  returnTo({ image, box }) {
    const { items } = this.queue;
    const own = items.findIndex((item) => item.image === image && item.box === box);
    const position = own >= 0 || this.screen.item.image === image ? own : items.findIndex((item) => item.image === image);
    return position >= 0 ? this.screen.goTo(position) : this.screen.refresh();
  }

  // Resolves to the server's report, or to null if no marks have changed.
  async act(command, targets) {
    if (command === "labelme") {
      this.bar.say("Starting Labelme...");
      const { folder } = await ask("labelme", { targets });
      this.bar.say(`Opened in Labelme. When you have saved, run: nodule-data apply ${folder}`);
      return null;
    }
    if (command === "rename" && targets.length) {
      const name = await askClass(this.screen.legend.classes);
      return name === null ? null : this.act(`class:${name}`, targets);
    }
    const report = await (command === "undo" ? ask("undo") : ask("judge", { targets, verdict: command }));
    this.queue.update(report);
    const said = command === "undo" ? "Undone" : (SAID[command] ?? `Class '${command.slice("class:".length)}'`);
    const refused = report.refused ?? [];
    const count = targets.length > 1 && command !== "undo" ? `: ${targets.length - refused.length} of ${targets.length}` : "";
    this.bar.say(`${said}${count}. ${refused.length ? `Left out: ${refused[0]}` : ""}`, refused.length > 0);
    return report;
  }

  async draw(moved, xyxy) {
    let selected = this.screen.selected;
    const label = moved?.label ?? (this.screen.classMenu.value || (await askClass([])));
    try {
      if (label === null) return;
      const report = await ask("draw", { target: { image: this.screen.item.image, box: moved?.id }, label, xyxy });
      this.queue.update(report);
      selected = report.box;
    } finally {
      await this.screen.refresh(selected);
    }
    this.bar.say(moved ? "Moved." : `Drew a '${label}' label.`); // only now, when the picture shows it
  }
}
