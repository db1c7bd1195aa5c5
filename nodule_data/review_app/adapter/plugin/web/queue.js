// The patches or images of the view, in the grid's order, and how far each has been judged.

export class Queue {
  items = []; // {tile, image, box}; `box` is null for a whole image
  states = {}; // by image, then by box: "seen", "pending" or "applied"
  waiting = 0; // changes that `apply` would write, in all views

  // Take in what the server says after a change.
  update({ states, waiting }) {
    Object.assign(this.states, states);
    this.waiting = waiting;
  }

  stateOf({ image, box }) {
    return this.states[image]?.[box ?? image];
  }

  counts() {
    const counts = { left: 0, seen: 0, pending: 0, applied: 0 };
    for (const item of this.items) counts[this.stateOf(item) ?? "left"]++;
    return counts;
  }

  // The position of the next item with no verdict, going round from `position`. -1 if there is none.
  nextOpen(position) {
    for (let step = 1; step <= this.items.length; step++) {
      const next = (position + step) % this.items.length;
      if (!this.stateOf(this.items[next])) return next;
    }
    return -1;
  }

  positionOfTile(tile) {
    return this.items.findIndex((item) => item.tile === tile);
  }
}
