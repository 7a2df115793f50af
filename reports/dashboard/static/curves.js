// The volume curves, with ED, ES and the frame on screen marked. A click goes to that frame.

import { clamp, svgElement } from "./elements.js";

const CHART = { width: 276, height: 92, left: 30, right: 254, top: 14, bottom: 86 };
const AXIS_STEP_ML = 50;
const LABEL_HEIGHT = 10;

export class Curves {
  constructor(svg, structures, goTo) {
    this.svg = svg;
    this.colours = Object.fromEntries(structures.map((each) => [each.short_name, each.colour]));
    svg.setAttribute("viewBox", `0 0 ${CHART.width} ${CHART.height}`);
    svg.addEventListener("click", (event) => {
      const box = svg.getBoundingClientRect();
      const across = ((event.clientX - box.left) / box.width) * CHART.width;
      const share = clamp((across - CHART.left) / (CHART.right - CHART.left), 0, 1);
      goTo(Math.round(share * (this.frames - 1)));
    });
  }

  across(frame) {
    return CHART.left + ((CHART.right - CHART.left) * frame) / Math.max(1, this.frames - 1);
  }

  upright(frame, kind) {
    const x = this.across(frame);
    return svgElement("line", { class: kind, x1: x, x2: x, y1: CHART.top, y2: CHART.bottom });
  }

  load(screen) {
    const curves = Object.entries(screen?.volumes_ml ?? {});
    this.cursor = null;
    this.svg.replaceChildren();
    this.svg.toggleAttribute("hidden", !curves.length);
    if (!curves.length) return;
    this.frames = curves[0][1].length;
    const greatestMl = Math.max(1, ...curves.flatMap(([, volumes]) => volumes));
    const topMl = AXIS_STEP_ML * Math.ceil(greatestMl / AXIS_STEP_ML);
    const down = (ml) => CHART.bottom - ((CHART.bottom - CHART.top) * ml) / topMl;
    const text = (x, y, anchor, words) => svgElement("text", { x, y, "text-anchor": anchor }, words);

    this.svg.append(svgElement("line", { x1: CHART.left, x2: CHART.right, y1: CHART.bottom, y2: CHART.bottom }));
    this.svg.append(text(0, CHART.top - 6, "start", "mL"));
    for (const ml of [0, topMl / 2, topMl]) this.svg.append(text(CHART.left - 4, down(ml) + 5, "end", ml));
    for (const [name, frame] of [["ED", screen.ed_frame], ["ES", screen.es_frame]]) {
      if (frame === null) continue;
      this.svg.append(this.upright(frame, "phase"), text(this.across(frame), CHART.top - 4, "middle", name));
    }
    let labelY = -Infinity; // The upper curve is named first, and the other's name keeps clear of it.
    for (const [name, volumes] of curves.toSorted(([, one], [, other]) => other.at(-1) - one.at(-1))) {
      labelY = Math.max(down(volumes.at(-1)) + 3, labelY + LABEL_HEIGHT);
      const points = volumes.map((ml, frame) => `${this.across(frame)},${down(ml)}`).join(" ");
      this.svg.append(svgElement("polyline", { points, stroke: this.colours[name] }));
      this.svg.append(text(CHART.right + 4, labelY, "start", name));
    }
    this.cursor = this.upright(0, "cursor");
    this.svg.append(this.cursor);
  }

  mark(frame) {
    for (const end of ["x1", "x2"]) this.cursor?.setAttribute(end, this.across(frame));
  }
}
