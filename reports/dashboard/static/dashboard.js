// The page: what each button and key asks of the kernel, and when it may.

import { element, enable, isEnabled } from "./elements.js";
import { markInWorklist, showBullsEye, showFacts, showHistory, showOverview, showProgress, showWorklist } from "./panels.js";
import { Player } from "./player.js";
import { Requests } from "./requests.js";

// A visit can't be decided until it has been on screen this long: a sooner press was meant for the one before.
const LEAST_LOOK_MS = 400;
const TYPING_PAUSE_MS = 250;
const LARGEST_MASK_MB = 8; // Jupyter drops its connection at a message of 10 MB.
const SLOW_REQUESTS = { correct: "Measuring again…", mask: "Measuring again…", ranges: "Updating the ranges…" };
const CUT_OFF = { text: "The kernel has stopped or was restarted: run the cell again", is_error: true };
const BUTTON_KEYS = {
  a: ".accept",
  r: ".reject",
  n: ".next",
  u: ".undo",
  " ": ".play",
  d: ".go-to-ed",
  s: ".go-to-es",
  c: ".contours",
  f: ".full-screen",
};

class Page {
  constructor(model, host) {
    const fixtures = model.get("fixtures");
    this.model = model;
    // The attribute tells JupyterLab to leave alone the keys pressed in here.
    this.root = element("div", { class: "cohort-dashboard", tabindex: 0, "data-lm-suppress-shortcuts": true });
    this.root.innerHTML = fixtures.html;
    for (const [name, colour] of Object.entries(fixtures.colours)) this.root.style.setProperty(`--${name}`, colour);
    host.append(this.root);
    this.find = (selector) => this.root.querySelector(selector);
    this.find(".view").append(...fixtures.views.map((view) => new Option(view)));
    this.find(".measure").append(...fixtures.measures.map(([name, label]) => new Option(label, name)));
    this.find(".view").value = model.get("worklist").view;
    this.find(".search").value = model.get("worklist").search;

    this.screen = null; // What is painted, which lags behind the model's while pictures are unpacked.
    this.hasHadALook = false;
    this.typing = null;
    this.requests = new Requests(model, () => this.refreshControls());
    this.player = new Player(this.find, fixtures, () => this.refreshControls());
    this.connectPointerAndKeys();
    this.connectFinder();
    this.connectDecisions();
    this.connectCorrections();
    this.followModel();
    this.requests.send({ kind: "open" });
  }

  followModel() {
    const { find, model } = this;
    const shows = {
      progress: (progress) => showProgress(find, progress),
      overview: (overview) => showOverview(find, overview),
      history: (events) => showHistory(find, events),
      worklist: (worklist) => {
        showWorklist(find, worklist);
        markInWorklist(find, this.screen?.seen.name, false);
      },
      screen: (screen) => this.paint(screen),
      bulls_eye: () => this.refreshBullsEye(),
      answered: (id) => this.requests.noteAnswer(id),
      undo: () => this.refreshControls(),
      message: () => this.refreshControls(),
      staleness: () => this.refreshControls(),
      ranges: () => this.refreshControls(),
    };
    for (const [name, show] of Object.entries(shows)) {
      model.on(`change:${name}`, () => show(model.get(name)));
      show(model.get(name));
    }
    for (const slot of model.get("fixtures").film_slots) {
      model.on(`change:${slot}`, () => slot !== model.get("screen")?.film?.slot && this.player.unpackAhead(model.get(slot)));
    }
  }

  // Name, numbers and pictures change together, and only then can the visit be decided.
  async paint(screen) {
    this.refreshControls();
    const tiles = await this.player.unpack(screen?.film ? this.model.get(screen.film.slot) : []);
    if (screen !== this.model.get("screen")) return;
    this.screen = screen;
    this.hasHadALook = false;
    showFacts(this.find, screen, (finding) => this.player.goToFinding(finding));
    markInWorklist(this.find, screen?.seen.name, true);
    this.find(".whole").checked = screen?.film?.is_whole ?? false;
    this.refreshBullsEye();
    this.player.load(screen, tiles);
    requestAnimationFrame(() => setTimeout(() => this.requests.post({ kind: "painted" })));
    clearTimeout(this.looking);
    this.looking = setTimeout(() => {
      this.hasHadALook = true;
      this.refreshControls();
    }, LEAST_LOOK_MS);
  }

  refreshBullsEye() {
    if (this.screen === this.model.get("screen")) showBullsEye(this.find, this.model.get("bulls_eye"));
  }

  get isSettled() {
    const { pending, isCutOff } = this.requests;
    return !pending && !isCutOff && !this.typing && this.screen === this.model.get("screen");
  }

  get hasJustDecided() {
    return this.lastRequest?.kind === "decide";
  }

  // Undo may follow a decision at once, without waiting for the next visit.
  get isLeavingADecision() {
    return this.hasJustDecided && !this.typing && !this.isSettled;
  }

  refreshControls() {
    const { find, model, player, screen, isSettled } = this;
    const isSeen = isSettled && this.hasHadALook && screen !== null && !find("[data-page=review]").hidden;
    player.isHeld = this.isLeavingADecision;
    this.root.classList.toggle("is-waiting", Boolean(this.typing) || this.requests.isSlow);
    for (const button of [".accept", ".reject"]) enable(find(button), isSeen && screen.can_decide);
    for (const button of [".next", ".update-ranges", ".relist"]) enable(find(button), isSettled);
    const mayUndo = isSettled && model.get("undo") !== null && (this.hasHadALook || this.hasJustDecided);
    enable(find(".undo"), mayUndo || this.isLeavingADecision);
    find(".undo-name").textContent = model.get("undo")?.name ?? "";

    const slice = player.picked?.packed.slice ?? null;
    const canCorrect = isSeen && player.tiles.some((tile) => !tile.packed.is_long_axis);
    const canCorrectSlice = canCorrect && slice !== null && !screen.dropped_slices.includes(slice);
    find(".picked-slice").textContent = slice === null ? "Pick a slice:" : `Slice ${slice}:`;
    for (const button of [".set-base", ".drop-slice"]) enable(find(button), canCorrectSlice);
    for (const button of [".set-ed", ".set-es"]) enable(find(button), canCorrect && !player.isPlaying);
    enable(find(".no-impute"), canCorrect && screen.may_impute);
    enable(find(".choose-mask"), canCorrect);
    enable(find(".uncorrect"), isSeen && screen.is_corrected);
    this.refreshMessages();
  }

  refreshMessages() {
    const { find, model, requests } = this;
    const waiting = { text: SLOW_REQUESTS[requests.pending?.kind] ?? (requests.isSlow ? "Waiting for the kernel…" : "") };
    const message = requests.isCutOff ? CUT_OFF : requests.pending ? waiting : (this.ownMessage ?? model.get("message"));
    find(".message").textContent = message.text ?? "";
    find(".message").classList.toggle("is-error", Boolean(message.is_error));
    find(".ranges").textContent = requests.pending ? "" : model.get("ranges");
    find(".stale").hidden = !model.get("staleness");
    find(".stale span").textContent = `${model.get("staleness")}.`;
  }

  ask(request, buffers) {
    this.lastRequest = request;
    this.ownMessage = null;
    this.requests.send(request, buffers);
  }

  // The second click of a double-click does nothing, however late it comes.
  onPress(selector, action) {
    this.find(selector).onclick = (event) => event.detail <= 1 && action();
  }

  show(name, whole = false) {
    this.turnTo("review");
    this.ask({ kind: "show", name, whole });
  }

  turnTo(tab) {
    for (const button of this.root.querySelectorAll("[data-tab]")) {
      button.setAttribute("aria-pressed", button.dataset.tab === tab);
    }
    for (const page of this.root.querySelectorAll("[data-page]")) page.hidden = page.dataset.page !== tab;
    this.refreshControls();
  }

  takeFocus() {
    this.root.focus({ preventScroll: true });
  }

  connectPointerAndKeys() {
    const onClick = (event) => {
      const { target } = event;
      const [button, visit] = [target.closest("button"), target.closest("[data-visit]")];
      if (!target.closest(".search, select")) this.takeFocus();
      if (button && !isEnabled(button)) event.stopPropagation();
      else if (target.dataset.tab) this.turnTo(target.dataset.tab);
      else if (visit && event.detail <= 1) this.show(visit.dataset.visit);
    };
    this.root.addEventListener("click", onClick, { capture: true });
    this.root.addEventListener("change", (event) => event.target.matches("select") && this.takeFocus());
    this.root.addEventListener("keydown", (event) => this.onKey(event));
    this.onPress(".full-screen", () => (document.fullscreenElement ? document.exitFullscreen() : this.root.requestFullscreen()));
  }

  onKey(event) {
    event.stopPropagation();
    const { player } = this;
    const isForAControl = event.target !== this.root && [" ", "Enter"].includes(event.key);
    const isSliding = event.target.matches("[type=range]") && event.key.startsWith("Arrow");
    const isTyping = event.target.matches(".search, select");
    if (event.ctrlKey || event.metaKey || event.altKey || isForAControl || isSliding || isTyping) return;
    const moves = {
      ArrowLeft: () => player.goTo(player.frame - 1),
      ArrowRight: () => player.goTo(player.frame + 1),
      ArrowUp: () => player.pickNeighbour(-1),
      ArrowDown: () => player.pickNeighbour(1),
      Enter: () => player.toggleAlone(),
      "+": () => player.zoomBy(2),
      "=": () => player.zoomBy(2),
      "-": () => player.zoomBy(-2),
      "/": () => this.find(".search").select(),
    };
    const button = BUTTON_KEYS[event.key.toLowerCase()];
    if (!button && !moves[event.key]) return;
    event.preventDefault();
    if (!button) moves[event.key]();
    else if (!event.repeat) this.find(button).click();
  }

  connectFinder() {
    const { find } = this;
    const list = () => {
      clearTimeout(this.typing);
      this.typing = null;
      this.ask({ kind: "find", view: find(".view").value, search: find(".search").value });
    };
    // From the first letter on, the visit that was open can't be decided.
    find(".search").oninput = () => {
      clearTimeout(this.typing);
      this.typing = setTimeout(list, TYPING_PAUSE_MS);
      this.refreshControls();
    };
    find(".search").onkeydown = (event) => {
      if (event.key !== "Enter") return;
      if (this.typing) list();
      this.takeFocus();
    };
    find(".view").onchange = () => {
      find(".search").value = "";
      list();
    };
    this.onPress(".relist", list);
    this.onPress(".reload", () => this.show(this.screen.seen.name));
    find(".whole").onchange = (event) => this.screen && this.show(this.screen.seen.name, event.target.checked);
    find(".measure").onchange = (event) => this.ask({ kind: "measure", measure: event.target.value });
  }

  connectDecisions() {
    this.onPress(".accept", () => this.ask({ kind: "decide", seen: this.screen.seen, action: "accepted" }));
    this.onPress(".reject", () => this.ask({ kind: "decide", seen: this.screen.seen, action: "rejected" }));
    this.onPress(".next", () => this.ask({ kind: "next" }));
    this.onPress(".update-ranges", () => this.ask({ kind: "ranges" }));
    this.onPress(".undo", () => {
      if (this.isLeavingADecision) this.ask({ kind: "undo last", name: this.lastRequest.seen.name });
      else if (this.model.get("undo").is_on_screen) this.ask({ kind: "undo", seen: this.screen.seen });
      else this.ask({ kind: "undo last", name: this.model.get("undo").name });
    });
  }

  connectCorrections() {
    const { player } = this;
    const correct = (change) => this.ask({ kind: "correct", seen: this.screen.seen, change });
    this.onPress(".set-base", () => correct({ base: player.picked.packed.slice }));
    this.onPress(".drop-slice", () => correct({ drop_slice: player.picked.packed.slice }));
    this.onPress(".set-ed", () => correct({ ed_frame: player.frame }));
    this.onPress(".set-es", () => correct({ es_frame: player.frame }));
    this.onPress(".no-impute", () => correct({ impute: false }));
    this.onPress(".uncorrect", () => correct({ undo_last: true }));
    this.onPress(".choose-mask", () => {
      const [input, { seen }] = [this.find(".mask-file"), this.screen];
      input.value = "";
      input.onchange = () => input.files.length && this.sendMask(seen, [...input.files]);
      input.click();
    });
  }

  // One file, or one each for ED and ES.
  async sendMask(seen, files) {
    if (files.reduce((bytes, file) => bytes + file.size, 0) > LARGEST_MASK_MB * 1e6) {
      const text = `The mask is over ${LARGEST_MASK_MB} MB: save it as .nii.gz, or use \`cohort correct --mask\``;
      this.ownMessage = { text, is_error: true };
      this.refreshMessages();
    } else {
      const contents = await Promise.all(files.map((file) => file.arrayBuffer()));
      this.ask({ kind: "mask", seen, file_names: files.map((file) => file.name) }, contents);
    }
  }

  close() {
    clearTimeout(this.typing);
    clearTimeout(this.looking);
    this.player.close();
    this.requests.close();
  }
}

export default {
  render({ model, el }) {
    const page = new Page(model, el);
    return () => page.close();
  },
};
