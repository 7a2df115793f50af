// The cine: every view side by side, beating at the heart's own rate. It asks nothing of the kernel.

import { Curves } from "./curves.js";
import { clamp, element, enable } from "./elements.js";
import { Tile } from "./tile.js";

const USUAL_BEATS_PER_MINUTE = 60;
const MINUTE_MS = 60_000;

// The number of columns that makes square tiles largest.
function bestGrid(count, width, height) {
  let best = { columns: 1, sidePx: 1 };
  for (let columns = 1; columns <= count; columns++) {
    const sidePx = Math.floor(Math.min(width / columns, height / Math.ceil(count / columns)));
    if (sidePx > best.sidePx) best = { columns, sidePx };
  }
  return best;
}

export class Player {
  // `onChange` is called when the picked slice changes, or the cine starts or stops.
  constructor(find, fixtures, onChange) {
    Object.assign(this, { find, fixtures, onChange });
    this.grid = find(".cohort-cine");
    this.curves = new Curves(find(".curves"), fixtures.structures, (frame) => this.goTo(frame));
    this.screen = null;
    this.tiles = [];
    this.ahead = null;
    this.picked = null;
    this.alone = null;
    this.frame = 0;
    this.pan = { across: 0, down: 0 };
    this.isPlaying = true;
    this.isHeld = false; // While the next visit is awaited, which drawing this one would delay.
    this.resizing = new ResizeObserver(() => this.arrange());
    this.resizing.observe(this.grid);
    this.connectControls();
  }

  connectControls() {
    const { find } = this;
    find(".play").onclick = () => this.setPlaying(!this.isPlaying);
    find(".frame").oninput = (event) => this.goTo(Number(event.target.value));
    find(".go-to-ed").onclick = () => this.goTo(this.screen.ed_frame);
    find(".go-to-es").onclick = () => this.goTo(this.screen.es_frame);
    find(".zoom").oninput = find(".contours").oninput = () => this.draw();
    find(".contrast").oninput = find(".brightness").oninput = () => {
      const filter = `brightness(${find(".brightness").value}) contrast(${find(".contrast").value})`;
      this.grid.style.setProperty("--picture-filter", filter);
    };
    this.grid.onpointermove = (event) => {
      if (event.buttons !== 1 || !this.tiles.length) return;
      const sidePx = this.sidePx * find(".zoom").value;
      this.pan.across = clamp(this.pan.across + event.movementX / sidePx, -0.5, 0.5);
      this.pan.down = clamp(this.pan.down + event.movementY / sidePx, -0.5, 0.5);
      this.draw();
    };
  }

  get frames() {
    return this.tiles[0]?.packed.frames ?? 0;
  }

  get beatMs() {
    return MINUTE_MS / (this.screen.film.beats_per_minute ?? USUAL_BEATS_PER_MINUTE);
  }

  unpackAhead(film) {
    this.ahead = { film, tiles: this.unpack(film) };
  }

  // Tiles that were unpacked ahead serve once, since their pictures are closed when they leave the screen.
  unpack(film) {
    const { ahead } = this;
    if (ahead?.film !== film) return Promise.all(film.map((packed) => Tile.unpack(packed, this.fixtures.structures)));
    this.ahead = null;
    return ahead.tiles;
  }

  // After a correction the same visit comes again, and the reviewer keeps their place in it.
  load(screen, tiles) {
    const isSameVisit = screen?.seen.name === this.screen?.seen.name;
    const pickedSlice = isSameVisit ? (this.picked?.packed.slice ?? null) : null;
    for (const tile of this.tiles) tile.picture.close();
    Object.assign(this, { screen, tiles, alone: null });
    if (!isSameVisit) Object.assign(this, { frame: screen?.ed_frame ?? 0, pan: { across: 0, down: 0 } });
    this.frame = clamp(this.frame, 0, Math.max(0, this.frames - 1));
    for (const tile of tiles) this.prepare(tile);
    this.grid.replaceChildren(...tiles.map((tile) => tile.node));
    this.curves.load(screen);
    this.describe();
    this.pick(this.tileOfSlice(pickedSlice));
    this.arrange();
    this.setPlaying(this.isPlaying);
  }

  prepare(tile) {
    const { slice } = tile.packed;
    const causes = this.screen.findings.filter((each) => slice !== null && each.slice === slice);
    tile.node.classList.toggle("has-finding", causes.length > 0);
    tile.node.title = causes.map((each) => each.cause).join("; ");
    const isDropped = this.screen.dropped_slices.includes(slice);
    tile.node.classList.toggle("is-dropped", isDropped || tile.packed.is_replaced);
    if (isDropped && !tile.packed.is_replaced) tile.title.append(" · left out");
    tile.node.onclick = () => this.pick(tile);
    tile.node.ondblclick = () => this.toggleAlone();
  }

  describe() {
    const { find, screen, tiles } = this;
    const rate = screen?.film?.beats_per_minute;
    find(".rate").textContent = !tiles.length ? "" : rate ? `${Math.round(rate)} beats a minute` : "Rate unknown";
    find(".frame").max = Math.max(0, this.frames - 1);
    find(".frame-number").textContent = "";
    enable(find(".go-to-ed"), tiles.length > 0 && screen.ed_frame !== null);
    enable(find(".go-to-es"), tiles.length > 0 && screen.es_frame !== null);

    const { structures, colours } = this.fixtures;
    const hasLongAxis = tiles.some((tile) => tile.packed.is_long_axis);
    const drawn = structures.filter((each) => hasLongAxis || !each.is_atrium).toSorted((a, b) => a.label - b.label);
    const key = [...drawn, { name: "Imputed", colour: colours.imputed }, { name: "Finding", colour: colours.finding }];
    find(".colour-key").replaceChildren(
      ...key.map(({ name, colour }) => element("span", {}, element("i", { style: `background: ${colour}` }), name)),
      tiles.some((tile) => tile.packed.captions.some(Boolean)) ? "%: share counted" : "",
    );
  }

  tileOfSlice(slice) {
    return this.tiles.find((tile) => slice !== null && tile.packed.slice === slice) ?? null;
  }

  pick(picked) {
    this.picked = picked;
    for (const tile of this.tiles) tile.node.classList.toggle("is-picked", tile === picked);
    if (this.alone && this.alone !== picked) {
      this.alone = picked;
      this.arrange();
    }
    this.onChange();
  }

  pickNeighbour(step) {
    const index = clamp(this.tiles.indexOf(this.picked) + step, 0, this.tiles.length - 1);
    this.pick(this.tiles[index] ?? null);
  }

  toggleAlone() {
    this.alone = this.alone ? null : this.picked;
    this.arrange();
  }

  goToFinding({ slice, frame }) {
    if (slice !== null) this.pick(this.tileOfSlice(slice));
    if (frame !== null) this.goTo(frame);
  }

  zoomBy(steps) {
    this.find(".zoom").stepUp(steps);
    this.draw();
  }

  arrange() {
    const count = this.alone ? 1 : this.tiles.length;
    const { columns, sidePx } = bestGrid(count, this.grid.clientWidth, this.grid.clientHeight);
    this.sidePx = sidePx;
    this.grid.style.gridTemplateColumns = `repeat(${columns}, ${sidePx}px)`;
    for (const tile of this.tiles) {
      tile.node.hidden = this.alone !== null && tile !== this.alone;
      if (!tile.node.hidden) tile.resize(sidePx);
    }
    this.draw();
  }

  draw() {
    if (!this.tiles.length) return;
    const { find, frame, screen } = this;
    const look = { zoom: Number(find(".zoom").value), pan: this.pan, hasContours: find(".contours").checked };
    for (const tile of this.alone ? [this.alone] : this.tiles) {
      // A long axis may have more or fewer frames: it shows the same point of the beat.
      tile.draw(Math.floor((frame * tile.packed.frames) / this.frames), look);
    }
    const phase = frame === screen.ed_frame ? " ED" : frame === screen.es_frame ? " ES" : "";
    find(".frame").value = frame;
    find(".frame-number").textContent = `Frame ${frame}${phase}`;
    this.curves.mark(frame);
  }

  goTo(frame) {
    if (!this.tiles.length) return;
    this.frame = (frame + this.frames) % this.frames;
    this.setPlaying(false);
    this.draw();
  }

  // The frame follows the clock, so a slow machine drops frames and the beat keeps its length.
  setPlaying(isPlaying) {
    cancelAnimationFrame(this.animation);
    this.isPlaying = isPlaying;
    this.find(".play").textContent = isPlaying ? "Pause" : "Play";
    this.onChange();
    if (!isPlaying || !this.tiles.length) return;
    const [startMs, startFrame] = [performance.now(), this.frame];
    const tick = () => {
      const beats = (performance.now() - startMs) / this.beatMs;
      const frame = (startFrame + Math.floor(beats * this.frames)) % this.frames;
      if (frame !== this.frame && !this.isHeld && this.grid.clientWidth > 0) {
        this.frame = frame;
        this.draw();
      }
      this.animation = requestAnimationFrame(tick);
    };
    this.animation = requestAnimationFrame(tick);
  }

  close() {
    cancelAnimationFrame(this.animation);
    this.resizing.disconnect();
  }
}
