// The bar at the foot of the page: buttons that never move, the counts, the legend and the last message.
import { html } from "./elements.js";

// Each command's name, button and key.
export const COMMANDS = [
  ["open", "Judge one by one", "Enter"],
  ["accept", "Accept", "A"],
  ["add", "Keep both", "B"],
  ["reject", "Reject", "X"],
  ["delete", "Delete", "D"],
  ["rename", "Class", "N"],
  ["hard", "Star", "H"],
  ["clear", "Clear", "Q"],
  ["undo", "Undo", "U"],
  ["labelme", "Labelme", "L"],
];
const HINTS = {
  open: "Go through this view with one key for each verdict. You can draw and move boxes there too.",
  accept: "The label, prediction or suggestion is right.",
  add: "The prediction is another defect: add it as a label, and keep the label next to it.",
  reject: "The prediction or suggestion is wrong. No label changes.",
  delete: "Delete the label.",
  rename: "Give the box another class.",
  hard: "Show this image more often in training.",
  clear: "Remove the verdict and the star.",
  undo: "Take back the last step.",
  labelme: "Open the images in Labelme.",
};

export class Bar {
  constructor(run) {
    const button = ([name, text, key]) =>
      html(
        "button",
        { "data-command": name, title: HINTS[name], click: (event) => (event.currentTarget.blur(), run(name)) },
        html("span", {}, text),
        html("kbd", {}, key),
      );
    this.buttons = html("div", { class: "nd-buttons" }, ...COMMANDS.map(button));
    this.counts = html("div", { id: "nd-counts" });
    this.legend = html("div", { id: "nd-legend" });
    this.message = html("div", { id: "nd-message", role: "status" });
    document.body.append(html("div", { id: "nd-bar" }, this.buttons, this.counts, this.legend, this.message));
  }

  showScreenOpen(open) {
    this.buttons.querySelector("span").textContent = open ? "Back to the grid" : COMMANDS[0][1];
  }

  showCounts(queue) {
    const { left, seen, applied } = queue.counts();
    const part = (state, count, words) => html("span", { class: `nd-${state}` }, `${count.toLocaleString("en")} ${words}`);
    this.counts.replaceChildren(
      part("left", left, "left"),
      part("seen", seen, "no change"),
      // Of all views: a verdict that was taken back, or a drawn label, is no item of this one.
      part("pending", queue.waiting, "to apply"),
      part("applied", applied, "applied"),
    );
    this.counts.title = "“To apply” counts what `nodule-data apply` will write, from all views. The rest count this view.";
  }

  showLegend({ roles, listed, thresholds }) {
    const swatch = (role) => html("span", {}, html("i", { style: `border-color: ${roles[role].colour}` }), roles[role].name);
    const limits = thresholds.filter((pairs) => pairs.length).map((pairs, run) => {
      const values = pairs.map(([, value]) => value);
      const [low, high] = [Math.min(...values).toFixed(2), Math.max(...values).toFixed(2)];
      const title = pairs.map(([label, value]) => `${label}: ${value.toFixed(2)}`).join("\n");
      return html("b", { title }, `${run ? "Run 2:" : "Threshold"} ${low === high ? low : `${low} to ${high}`}`);
    });
    this.legend.replaceChildren(...limits, ...listed.map(swatch));
  }

  say(text, refused = false) {
    this.message.textContent = this.message.title = text;
    this.message.className = refused ? "nd-refused" : "";
  }
}

// Resolves to the name that was typed or picked, or to null.
export function askClass(classes) {
  const input = html("input", { list: "nd-classes", "aria-label": "Class", autocomplete: "off" });
  const known = html("datalist", { id: "nd-classes" }, ...classes.map((value) => html("option", { value })));
  const form = html("form", { method: "dialog" }, html("p", {}, "Pick a class, or type a new one."), input, known);
  form.append(html("button", { value: "ok" }, "OK"));
  const dialog = document.body.appendChild(html("dialog", { id: "nd-class" }, form));
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "ok" ? input.value.trim() : null);
    }),
  );
}
