// Asking the kernel, and knowing whether it has answered.

const SIGN_OF_LIFE_MS = 5000;
const SLOW_MS = 1000;

export class Requests {
  // `onChange` is called when a request goes out, turns slow, is answered or can't be sent.
  constructor(model, onChange) {
    Object.assign(this, { model, onChange });
    this.pending = null;
    this.isSlow = false;
    this.isCutOff = false;
    this.signsOfLife = setInterval(() => this.post({ kind: "alive" }), SIGN_OF_LIFE_MS);
    this.sayGoodbye = () => this.post({ kind: "gone" });
    addEventListener("pagehide", this.sayGoodbye);
  }

  // Jupyter throws once the kernel has been restarted or shut down.
  post(message, buffers = []) {
    try {
      this.model.send(message, undefined, buffers);
    } catch {
      this.isCutOff = true;
      this.onChange();
    }
  }

  send(request, buffers = []) {
    // A random ID, since two pages may show one dashboard.
    this.pending = { ...request, id: Math.random().toString(36) };
    this.post(this.pending, buffers);
    clearTimeout(this.slowness);
    this.slowness = setTimeout(() => {
      this.isSlow = true;
      this.onChange();
    }, SLOW_MS);
    this.onChange();
  }

  noteAnswer(id) {
    if (id !== this.pending?.id) return;
    clearTimeout(this.slowness);
    this.pending = null;
    this.isSlow = false;
    this.onChange();
  }

  close() {
    clearInterval(this.signsOfLife);
    clearTimeout(this.slowness);
    removeEventListener("pagehide", this.sayGoodbye);
    this.sayGoodbye();
  }
}
