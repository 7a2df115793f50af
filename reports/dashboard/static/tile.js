// One slice or long-axis view, as film.py packs it. Contours have a canvas of their own, which contrast leaves alone.

import { outline } from "./contours.js";
import { element } from "./elements.js";

const LINE_PX = 1.3;
const PARTIAL_OPACITY = 0.5;

async function inflate(bytes) {
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

export class Tile {
  static async unpack(packed, structures) {
    const picture = createImageBitmap(new Blob([packed.jpeg], { type: "image/jpeg" }));
    return new Tile(packed, structures, ...(await Promise.all([picture, inflate(packed.masks)])));
  }

  constructor(packed, structures, picture, masks) {
    Object.assign(this, { packed, structures, picture, masks });
    this.outlines = new Map();
    this.imageCanvas = element("canvas");
    this.contourCanvas = element("canvas");
    this.title = element("span", { class: "title" }, packed.title);
    this.caption = element("span", { class: "caption" });
    this.node = element("div", { class: "tile" }, this.imageCanvas, this.contourCanvas, this.title, this.caption);
    this.node.classList.toggle("is-imputed", packed.is_imputed);
  }

  resize(sidePx) {
    for (const canvas of [this.imageCanvas, this.contourCanvas]) {
      canvas.width = canvas.height = Math.round(sidePx * devicePixelRatio);
    }
  }

  outlinesAt(frame) {
    if (!this.outlines.has(frame)) {
      const { rows, columns } = this.packed;
      const mask = this.masks.subarray(frame * rows * columns, (frame + 1) * rows * columns);
      this.outlines.set(frame, this.structures.map(({ label }) => outline(mask, columns, label)));
    }
    return this.outlines.get(frame);
  }

  // From the scan's pixels to the canvas's. `pan` is in sides of the unzoomed square.
  placement({ zoom, pan }) {
    const { pixel_mm: [rowMm, columnMm], centre_mm: [downMm, acrossMm], side_mm: sideMm } = this.packed.framing;
    const sidePx = this.imageCanvas.width;
    return new DOMMatrix()
      .translate(sidePx / 2, sidePx / 2)
      .scale((zoom * sidePx) / sideMm)
      .translate(pan.across * sideMm - acrossMm, pan.down * sideMm - downMm)
      .scale(columnMm, rowMm);
  }

  draw(frame, look) {
    const { rows, columns, frames_across: framesAcross } = this.packed;
    const placement = this.placement(look);
    const [image, contours] = [this.imageCanvas, this.contourCanvas].map((canvas) => canvas.getContext("2d"));
    image.reset();
    image.setTransform(placement);
    const [left, top] = [(frame % framesAcross) * columns, Math.floor(frame / framesAcross) * rows];
    image.drawImage(this.picture, left, top, columns, rows, 0, 0, columns, rows);
    contours.reset();
    if (look.hasContours) this.drawContours(contours, frame, placement);
    const caption = this.packed.captions[frame];
    if (this.caption.textContent !== caption) this.caption.textContent = caption;
  }

  drawContours(pen, frame, placement) {
    pen.lineWidth = LINE_PX * devicePixelRatio;
    pen.lineCap = "square";
    this.outlinesAt(frame).forEach((path, index) => {
      const { label, colour } = this.structures[index];
      const placed = new Path2D();
      placed.addPath(path, placement);
      pen.strokeStyle = colour;
      pen.globalAlpha = this.packed.partial_labels[frame].includes(label) ? PARTIAL_OPACITY : 1;
      pen.stroke(placed);
    });
  }
}
