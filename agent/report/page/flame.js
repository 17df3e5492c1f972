// Draws a call tree, and moves through it with the mouse and the keys.
"use strict";

const ROW_HEIGHT = 21;
const NARROWEST_BOX = 0.75;

/** @typedef {{node: CallNode, x: number, width: number}} Box */

/** @param {string} text */
function hashOf(text) {
  let hash = 2166136261;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 16777619);
  return hash >>> 0;
}

class FlameGraph {
  /**
   * @param {HTMLCanvasElement} canvas stays in view while `scroller` moves over `extent`
   * @param {HTMLElement} extent
   * @param {HTMLElement} scroller
   * @param {CallTree} tree
   * @param {{select: () => void, hover: (node: CallNode | null, event: MouseEvent) => void}} on
   */
  constructor(canvas, extent, scroller, tree, on) {
    this.canvas = canvas;
    this.extent = extent;
    this.scroller = scroller;
    this.tree = tree;
    this.on = on;
    this.zoomed = tree.root;
    this.selected = tree.root;
    /** @type {Uint8Array | null} by function */
    this.matches = null;
    /** @type {Box[][]} by depth */
    this.rows = [];

    scroller.addEventListener("scroll", () => this.draw());
    canvas.addEventListener("mousemove", (event) => {
      const node = this.nodeAt(event);
      canvas.style.cursor = node ? "pointer" : "";
      on.hover(node, event);
    });
    canvas.addEventListener("mouseleave", (event) => on.hover(null, event));
    canvas.addEventListener("click", (event) => {
      const node = this.nodeAt(event);
      if (node) this.zoom(node);
    });
    new ResizeObserver(() => this.layOut()).observe(scroller);
  }

  /**
   * Shows another tree, at the same place if it has one.
   * @param {CallTree} tree
   */
  show(tree) {
    const comparable = tree.options.inverted === this.tree.options.inverted;
    this.tree = tree;
    this.zoom(comparable ? tree.counterpart(this.zoomed) : tree.root);
  }

  /** @param {CallNode} node */
  zoom(node) {
    this.zoomed = node;
    this.selected = node;
    this.layOut();
    this.select(node);
  }

  /** @param {CallNode} node */
  select(node) {
    this.selected = node;
    const top = node.depth * ROW_HEIGHT;
    const earliest = top + 2 * ROW_HEIGHT - this.scroller.clientHeight;
    this.scroller.scrollTop = Math.min(top, Math.max(earliest, this.scroller.scrollTop));
    this.draw();
    this.on.select();
  }

  /**
   * Returns whether the key meant something.
   * @param {string} key
   */
  press(key) {
    const { selected, rows } = this;
    const row = rows[selected.depth] ?? [];
    const index = row.findIndex((box) => box.node === selected);
    /** @type {CallNode | null | undefined} */
    let target;
    if (key === "ArrowUp") target = selected.parent;
    else if (key === "ArrowLeft") target = row[index - 1]?.node;
    else if (key === "ArrowRight") target = row[index + 1]?.node;
    else if (key === "ArrowDown") {
      target = rows[selected.depth + 1]?.find((box) => box.node.parent === selected)?.node;
    } else if (key === "Enter") this.zoom(selected);
    else if (key === "Backspace") this.zoom(this.zoomed.parent ?? this.zoomed);
    else return false;
    if (target) this.select(target);
    return true;
  }

  /** @param {MouseEvent} event */
  nodeAt(event) {
    const row = this.rows[Math.floor((event.offsetY + this.scroller.scrollTop) / ROW_HEIGHT)];
    const x = event.offsetX;
    return row?.find((box) => x >= box.x && x < box.x + box.width)?.node ?? null;
  }

  layOut() {
    const width = this.scroller.clientWidth;
    const scale = width / this.zoomed.weight;
    this.rows = [];
    for (let node = /** @type {CallNode | null} */ (this.zoomed); node; node = node.parent) {
      this.rows[node.depth] = [{ node, x: 0, width }];
    }
    for (let depth = this.zoomed.depth; depth < this.rows.length; depth++) {
      /** @type {Box[]} */
      const row = [];
      for (const box of this.rows[depth]) {
        let x = box.x;
        for (const node of this.tree.children(box.node)) {
          if (node.weight * scale < NARROWEST_BOX) break;
          row.push({ node, x, width: node.weight * scale });
          x += node.weight * scale;
        }
      }
      if (row.length) this.rows.push(row);
    }
    this.extent.style.height = `${this.rows.length * ROW_HEIGHT}px`;
    const height = Math.min(this.scroller.clientHeight, this.rows.length * ROW_HEIGHT);
    this.canvas.style.height = `${height}px`;
    this.draw();
  }

  /**
   * Returns a function that gives a node's colour, its opacity over the neutral colour, and the
   * colour of its name.
   * @returns {(node: CallNode) => [string, number, string]}
   */
  palette() {
    const [match, more, less, text, frameText] = [
      "match",
      "more",
      "less",
      "text",
      "frame-text",
    ].map(themeValue);
    const [saturation, lightness] = ["frame-saturation", "frame-lightness"].map(themeValue);
    return (node) => {
      if (this.matches?.[node.func]) return [match, 1, text];
      const strength = this.matches || node.depth < this.zoomed.depth ? 0.3 : 1;
      if (this.tree.options.difference) {
        const lopsided = node.weight ? Math.abs(node.value) / node.weight : 0;
        return [node.value > 0 ? more : less, 0.6 * strength * lopsided, text];
      }
      const name = this.tree.nameOf(node);
      if (node.func < 0 || name.startsWith("[")) return [match, 0, text];
      // The hue mostly follows the file, so that a module stands out as a block.
      const hash = hashOf(name);
      const hue = 6 + (hashOf(this.tree.data.functions[node.func][1] || name) % 24) + (hash % 19);
      const colour = `hsl(${hue} ${saturation}% ${Number(lightness) + (hash % 9) - 4}%)`;
      return [colour, strength, strength === 1 ? frameText : text];
    };
  }

  draw() {
    const context = freshContext(this.canvas);
    const colourOf = this.palette();
    const [neutral, text] = ["neutral", "text"].map(themeValue);
    context.font = `12px ${themeValue("mono")}`;
    const letterWidth = context.measureText("m").width;
    const scrolled = this.scroller.scrollTop;
    const first = Math.floor(scrolled / ROW_HEIGHT);
    const visible = this.rows.slice(first, first + this.canvas.clientHeight / ROW_HEIGHT + 2);
    for (const { node, x, width } of visible.flat()) {
      const y = node.depth * ROW_HEIGHT - scrolled;
      const [colour, opacity, ink] = colourOf(node);
      const inner = width > 3 ? width - 1 : width;
      context.fillStyle = neutral;
      context.fillRect(x, y, inner, ROW_HEIGHT - 1);
      context.globalAlpha = opacity;
      context.fillStyle = colour;
      context.fillRect(x, y, inner, ROW_HEIGHT - 1);
      context.globalAlpha = 1;

      const room = Math.floor((width - 9) / letterWidth);
      if (room >= 3) {
        const label = shortenName(this.tree.nameOf(node), room);
        context.fillStyle = ink;
        context.fillText(label, x + 5, y + ROW_HEIGHT / 2, width - 8);
      }
      if (node === this.selected && node.parent) {
        context.strokeStyle = text;
        context.lineWidth = 1.5;
        context.strokeRect(x + 0.75, y + 0.75, Math.max(inner - 1.5, 0.5), ROW_HEIGHT - 2.5);
      }
    }
  }
}
