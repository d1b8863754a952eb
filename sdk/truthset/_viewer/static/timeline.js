// Draws a window of a recording: its axes, spectrogram and events. sound.js chooses the window.
"use strict";

const Timeline = (() => {
  const WIDTH = 1000; // Of a plane's view box.
  const POINT = /([^MZ ,]+),([^MZh ]+)/g;
  const MIN_MARK_PIXELS = 8; // A narrower mark would hide its own call, and be hard to click.
  const MIN_FRAMES = 16384; // A match is shown with at least this much audio.
  const CLOCK_STEPS = [1, 2, 5, 10, 20, 30, 60, 120, 180, 360, 720, 1440].map((minutes) => 60 * minutes);

  const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

  function set(element, attributes) {
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    return element;
  }

  // Round numbers that cut a range into at most `count` parts, and the decimal places that they need.
  function ticks(from, to, count, preferredSteps = []) {
    const power = 10 ** Math.floor(Math.log10((to - from) / count));
    const step = [...preferredSteps, power, 2 * power, 5 * power, 10 * power].find((size) => (to - from) / size <= count);
    const first = Math.ceil(from / step);
    const values = Array.from({ length: Math.floor(to / step) - first + 1 }, (_, index) => (first + index) * step);
    return [values, Math.max(0, -Math.floor(Math.log10(step) + 1e-9))];
  }

  function clock(seconds) {
    const [hours, ...rest] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
    return [hours, ...rest.map((part) => String(part).padStart(2, "0"))].join(":");
  }

  // A window is { start, end, top }, in seconds and hertz.
  return class {
    constructor(root) {
      const find = (selector) => root.querySelector(selector);
      const [start, end, top] = ["start", "end", "top"].map((name) => Number(root.dataset[name]));
      Object.assign(this, { root, find, plane: find(".plane"), image: find("image") });
      this.window = this.whole = this.imageWindow = { start, end, top };
      this.height = Number(find(".blank").getAttribute("height"));
      this.imageUrl = this.image?.getAttribute("href");
      const tags = root.querySelectorAll(".tags .mark");
      this.events = [...this.plane.querySelectorAll(".mark")].map((mark, index) => this.readEvent(mark, tags[index]));
      new ResizeObserver(() => this.draw()).observe(this.plane);
      this.loadImage();
    }

    // `high` is its highest frequency, or null if it lies in a lane.
    readEvent(mark, tag) {
      const paths = [...mark.children].map((path) => [path, path.getAttribute("d")]);
      const points = paths.flatMap(([, d]) => [...d.matchAll(POINT)]);
      const times = points.map(([, x]) => this.timeAt(x / WIDTH));
      const hertz = points.map(([, , y]) => (1 - y / this.height) * this.whole.top);
      const high = mark.querySelector(".span") ? null : Math.max(...hertz);
      return { mark, tag, paths, start: Math.min(...times), end: Math.max(...times), high };
    }

    timeAt(fraction, { start, end } = this.window) {
      return start + fraction * (end - start);
    }

    timeUnder({ clientX }) {
      const { left, width } = this.plane.getBoundingClientRect();
      return this.timeAt(clamp((clientX - left) / width, 0, 1));
    }

    fractionOf(time) {
      return (time - this.window.start) / (this.window.end - this.window.start);
    }

    get isZoomed() {
      return Object.keys(this.whole).some((name) => this.window[name] !== this.whole[name]);
    }

    // The times and the highest frequency of the events whose marks pass a test, if there are any.
    extentOf(isChosen) {
      const events = this.events.filter(({ mark }) => isChosen(mark));
      if (!events.length) return null;
      const [starts, ends, highs] = ["start", "end", "high"].map((name) => events.map((event) => event[name]));
      return { start: Math.min(...starts), end: Math.max(...ends), high: Math.max(...highs) };
    }

    // Shows `length` seconds around a time, within the sample.
    zoom(middle, length, top = this.window.top) {
      const { start, end } = this.whole;
      const seconds = Math.max(length, 0.001);
      const from = clamp(middle - seconds / 2, start, end - seconds);
      this.window = seconds < end - start ? { start: from, end: from + seconds, top } : { start, end, top };
      this.draw();
      this.loadImage();
    }

    zoomTo({ start, end, high }) {
      const shortest = this.image ? MIN_FRAMES / (2 * this.whole.top) : 0;
      const top = Math.min(high ? Math.max(2 * high, 100) : Infinity, this.whole.top);
      this.zoom((start + end) / 2, Math.max(2.5 * (end - start), shortest) || 1, top);
    }

    // Moves by a fraction of the window, and scales it. Zooming right out shows every frequency again.
    move(shift, scale) {
      const length = scale * (this.window.end - this.window.start);
      const isWhole = scale > 1 && length >= this.whole.end - this.whole.start;
      this.zoom(this.timeAt(0.5 + shift), length, (isWhole ? this.whole : this.window).top);
    }

    draw() {
      const pixels = this.plane.getBoundingClientRect().width;
      if (!pixels) return;
      for (const event of this.events) this.drawEvent(event, MIN_MARK_PIXELS / pixels);
      this.drawTicks(pixels);
      this.drawImage();
      this.shade(this.shaded);
      this.drawPlayhead(this.playhead);
      for (const button of this.root.querySelectorAll("[data-window]:not([data-window=in])")) {
        button.setAttribute("aria-disabled", !this.isZoomed);
      }
      this.root.dispatchEvent(new Event("redrawn", { bubbles: true }));
    }

    // SVG's own transforms have too few digits for a long recording, so the paths are rewritten.
    drawEvent({ mark, tag, paths, start, end, high }, narrowest) {
      const [left, right] = [start, end].map((time) => this.fractionOf(time));
      const isElsewhere = right < 0 || left > 1;
      for (const element of [mark, tag]) element.classList.toggle("elsewhere", isElsewhere);
      if (isElsewhere) return;
      const middle = (left + right) / 2;
      const widening = right > left ? Math.max(1, narrowest / (right - left)) : 1;
      const raising = high === null ? 1 : this.whole.top / this.window.top;
      const place = (_, x, y) => {
        const fraction = middle + (this.fractionOf(this.timeAt(x / WIDTH, this.whole)) - middle) * widening;
        return `${clamp(fraction, -50, 50) * WIDTH},${this.height - (this.height - y) * raising}`;
      };
      for (const [path, d] of paths) path.setAttribute("d", d.replace(POINT, place));
    }

    drawTicks(pixels) {
      const { start, end, top } = this.window;
      const tick = (textContent, place) =>
        Object.assign(set(document.createElementNS(this.plane.namespaceURI, "text"), place), { textContent });
      const isClock = end - start > 300 && start >= 0;
      const [times, places] = ticks(start, end, clamp(pixels / 100, 3, 10), isClock ? CLOCK_STEPS : []);
      const across = times.map((time) => {
        const place = { class: "tick time", x: `${100 * this.fractionOf(time)}%`, y: "100%", dy: 16 };
        return tick(isClock ? clock(time) : `${time.toFixed(places)} s`, place);
      });
      const upward = (top ? ticks(0, top, 6)[0] : []).map((hertz) => {
        const place = { class: "tick", x: -6, y: Math.min((1 - hertz / top) * this.height + 4, this.height) };
        return tick(top < 2000 ? `${Number(hertz.toFixed(3))} Hz` : `${hertz / 1000} kHz`, place);
      });
      this.find(".ticks").replaceChildren(...across, ...upward);
    }

    // The last spectrogram is stretched into place until the next one comes.
    drawImage() {
      if (!this.image) return;
      const [left, right] = [this.imageWindow.start, this.imageWindow.end].map((time) => this.fractionOf(time));
      const height = (this.height * this.imageWindow.top) / this.window.top;
      const width = right - left < 30 ? (right - left) * WIDTH : 0;
      set(this.image, { x: width && left * WIDTH, width, y: this.height - height, height });
    }

    // It is fetched before it is shown, since an image cannot say why it failed.
    async loadImage() {
      const [wanted, status] = [this.window, this.find("output")];
      status.textContent = this.isZoomed ? `${wanted.start.toFixed(3)} to ${wanted.end.toFixed(3)} s` : "";
      if (!this.image) return;
      const url = this.imageUrl + (this.isZoomed ? `?${new URLSearchParams(wanted)}` : "");
      this.loading?.abort();
      const { signal } = (this.loading = new AbortController());
      status.ariaBusy = "true";
      try {
        const response = await fetch(url, { signal });
        const body = await response.text();
        if (response.ok) {
          set(this.image, { href: url });
          this.imageWindow = wanted;
          this.drawImage();
        } else {
          const problem = new DOMParser().parseFromString(body, "text/html").getElementById("problem");
          status.textContent = problem?.textContent ?? body;
        }
      } catch (error) {
        if (signal.aborted) return;
        document.dispatchEvent(new CustomEvent("failed", { detail: error }));
      }
      status.ariaBusy = "false";
    }

    // Marks a span of time from top to bottom, or nothing.
    shade(span) {
      this.shaded = span;
      const [left, right] = span ? [span.start, span.end].map((time) => clamp(this.fractionOf(time), 0, 1)) : [0, 0];
      set(this.find(".band"), { x: `${100 * left}%`, width: `${100 * Math.abs(right - left)}%` });
    }

    drawPlayhead(time = -Infinity) {
      this.playhead = time;
      set(this.find(".playhead"), { x: `${100 * clamp(this.fractionOf(time), -1, 2)}%` });
    }
  };
})();
