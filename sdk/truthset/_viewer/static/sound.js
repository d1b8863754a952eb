// Zooms a recording's spectrogram and its events, and plays it.
"use strict";

(() => {
  const WIDTH = 1000; // Of a plane's view box.
  const POINT = /([^MZ ,]+),([^MZh ]+)/g;
  const MIN_MARK_PIXELS = 7; // A narrower mark would hide its own call, and be hard to click.
  const MIN_FRAMES = 16384; // A match is shown with at least this much audio.
  const LEAD_SECONDS = 0.25; // What is played before and after a match.
  const KEYS = { "+": "in", "=": "in", "-": "out", 0: "all", "[": "earlier", "]": "later" };
  const timelines = new WeakMap();

  const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
  const all = (root = document) => [...root.querySelectorAll(".recording")].flatMap((one) => timelines.get(one) ?? []);
  const isShown = (element) => getComputedStyle(element).display !== "none";

  function set(element, attributes) {
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    return element;
  }

  // Up to `count` round numbers in a range, with the decimal places that they need.
  function ticks(from, to, count, isClock = false) {
    const power = 10 ** Math.floor(Math.log10((to - from) / count));
    const steps = isClock ? [60, 120, 300, 600, 1200, 1800, 3600, 7200, 10800, 21600, 43200] : [];
    const step = [...steps, power, 2 * power, 5 * power, 10 * power].find((one) => (to - from) / one <= count);
    const first = Math.ceil(from / step);
    const values = Array.from({ length: Math.floor(to / step) - first + 1 }, (_, i) => (first + i) * step);
    return [values, Math.max(0, -Math.floor(Math.log10(step) + 1e-9))];
  }

  function clock(seconds) {
    const parts = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
    return parts.map((part, index) => String(part).padStart(index ? 2 : 1, "0")).join(":");
  }

  // A window is { start, end, top }, in seconds and hertz. SVG's own transforms are too coarse
  // for a long recording, so the paths are rewritten.
  class Timeline {
    constructor(root) {
      const find = (selector) => root.querySelector(selector);
      const [start, end, top] = ["start", "end", "top"].map((name) => Number(root.dataset[name]));
      Object.assign(this, { root, find, plane: find(".plane"), image: find("image"), audio: find("audio") });
      this.window = this.whole = this.imageWindow = { start, end, top };
      this.height = Number(find(".spectrum")?.getAttribute("height") ?? 0);
      this.imageUrl = this.image?.getAttribute("href");
      const tags = root.querySelectorAll(".axes .mark");
      this.events = [...this.plane.querySelectorAll(".mark")].map((mark, index) => this.read(mark, tags[index]));
      new ResizeObserver(() => this.draw()).observe(this.plane);
      this.loadImage();
    }

    read(mark, tag) {
      const paths = [...mark.children].map((path) => [path, path.getAttribute("d")]);
      const points = paths.flatMap(([, d]) => [...d.matchAll(POINT)]);
      const times = points.map(([, x]) => this.timeAt(x / WIDTH, this.whole));
      const ys = points.map(([, , y]) => Number(y));
      const high = mark.closest(".lanes") ? null : (1 - Math.min(...ys) / this.height) * this.whole.top;
      return { mark, tag, paths, start: Math.min(...times), end: Math.max(...times), y: Math.min(...ys), high };
    }

    timeAt(fraction, { start, end } = this.window) {
      return start + fraction * (end - start);
    }

    fractionOf(time) {
      return (time - this.window.start) / (this.window.end - this.window.start);
    }

    timeUnder({ clientX }) {
      const { left, width } = this.plane.getBoundingClientRect();
      return this.timeAt(clamp((clientX - left) / width, 0, 1));
    }

    yOf(event, y) {
      return event.high === null ? y : this.height - ((this.height - y) * this.whole.top) / this.window.top;
    }

    get isZoomed() {
      return Object.keys(this.whole).some((name) => this.window[name] !== this.whole[name]);
    }

    // Show `length` seconds around a time, within the sample.
    zoom(middle, length, top = this.window.top) {
      const { start, end } = this.whole;
      length = Math.max(length, 0.001);
      const from = clamp(middle - length / 2, start, end - length);
      this.window = length < end - start ? { start: from, end: from + length, top } : { start, end, top };
      this.draw();
      this.loadImage();
    }

    step(action) {
      const [middle, length] = [this.timeAt(0.5), this.window.end - this.window.start];
      const [shift, scale] = { earlier: [-0.5, 1], later: [0.5, 1], in: [0, 1 / 3], out: [0, 3] }[action] ?? [0, Infinity];
      const isAll = length * scale >= this.whole.end - this.whole.start && scale > 1;
      this.zoom(middle + shift * length, length * scale, isAll ? this.whole.top : this.window.top);
    }

    // The times and the highest frequency of a match's events, if it has any here.
    extentOf(isChosen) {
      const events = this.events.filter(({ mark }) => isChosen(mark));
      if (!events.length) return null;
      const [starts, ends, highs] = ["start", "end", "high"].map((name) => events.map((event) => event[name]));
      return { start: Math.min(...starts), end: Math.max(...ends), high: Math.max(...highs) };
    }

    zoomTo({ start, end, high }) {
      const least = this.image ? MIN_FRAMES / (2 * this.whole.top) : 0;
      const top = Math.min(high ? Math.max(2 * high, 100) : Infinity, this.whole.top);
      this.zoom((start + end) / 2, Math.max(2.5 * (end - start), least) || 1, top);
    }

    draw() {
      const pixels = this.plane.getBoundingClientRect().width;
      if (!pixels) return;
      for (const event of this.events) this.drawEvent(event, MIN_MARK_PIXELS / pixels);
      this.drawTicks(pixels);
      this.drawTags(pixels);
      this.drawImage();
      this.drawPlayhead();
      this.shade(null);
      for (const button of this.root.querySelectorAll("[data-window]:not([data-window=in])")) {
        button.setAttribute("aria-disabled", !this.isZoomed);
      }
    }

    drawEvent(event, least) {
      const [left, right] = [event.start, event.end].map((time) => this.fractionOf(time));
      const wasInView = event.isInView ?? true;
      event.isInView = right >= 0 && left <= 1;
      if (!event.isInView && !wasInView) return;
      const [middle, growth] = [(left + right) / 2, Math.max(1, right > left ? least / (right - left) : 1)];
      event.left = middle + (left - middle) * growth;
      const move = (_, x, y) => {
        const fraction = middle + (this.fractionOf(this.timeAt(x / WIDTH, this.whole)) - middle) * growth;
        return `${clamp(fraction, -50, 50) * WIDTH},${this.yOf(event, Number(y))}`;
      };
      for (const [path, d] of event.paths) path.setAttribute("d", event.isInView ? d.replace(POINT, move) : "");
    }

    drawTicks(pixels) {
      const { start, end, top } = this.window;
      const tick = (text, attributes) => {
        const element = document.createElementNS(this.plane.namespaceURI, "text");
        return set(Object.assign(element, { textContent: text }), { class: "tick", ...attributes });
      };
      const isClock = end - start > 300 && start >= 0;
      const [times, places] = ticks(start, end, clamp(pixels / 100, 3, 10), isClock);
      const labels = times.map((time) => {
        const place = { x: `${100 * this.fractionOf(time)}%`, y: "100%", dy: 16, "text-anchor": "middle" };
        return tick(isClock ? clock(time) : `${time.toFixed(places)} s`, place);
      });
      for (const hertz of top ? ticks(0, top, 6)[0] : []) {
        const place = { x: -6, y: Math.min((1 - hertz / top) * this.height + 4, this.height), "text-anchor": "end" };
        labels.push(tick(top < 2000 ? `${+hertz.toFixed(3)} Hz` : `${hertz / 1000} kHz`, place));
      }
      this.find(".ticks").replaceChildren(...labels);
    }

    // A tag that would cover another is shown only when its match is pointed at. Errors go first.
    drawTags(pixels = this.plane.getBoundingClientRect().width) {
      for (const { tag, isInView } of this.events) tag.classList.toggle("elsewhere", !isInView);
      const shown = this.events.filter(({ tag, isInView }) => isInView && isShown(tag));
      const isError = ({ tag }) => tag.matches(".wrong, .false_positive, .false_negative");
      const taken = [];
      for (const event of shown.sort((a, b) => isError(b) - isError(a))) {
        const width = 7 * event.tag.textContent.length;
        const x = clamp(event.left * pixels + 3, 2, pixels - width);
        const isTrue = event.tag.matches(".truth");
        const top = this.yOf(event, event.y);
        const places = event.high === null ? [top + 13] : [5, 19].map((rise) => Math.max(top - rise, 32 - rise));
        const isFree = (y) => !taken.some((box) => Math.abs(box.y - y) < 13 && box.x < x + width && x < box.x + box.width);
        const y = (isTrue ? places : places.reverse()).find(isFree);
        if (y !== undefined) taken.push({ x, y, width });
        event.tag.classList.toggle("crowded", y === undefined);
        set(event.tag.firstElementChild, { x, y: y ?? places[0] });
      }
    }

    // The last spectrogram is stretched into place until the next one comes.
    drawImage() {
      if (!this.image) return;
      const [left, right] = [this.imageWindow.start, this.imageWindow.end].map((time) => this.fractionOf(time));
      const height = (this.height * this.imageWindow.top) / this.window.top;
      const width = right - left < 30 ? (right - left) * WIDTH : 0;
      set(this.image, { x: width && left * WIDTH, width, y: this.height - height, height });
    }

    async loadImage() {
      const wanted = this.window;
      const status = this.find("output");
      const range = this.isZoomed ? `${wanted.start.toFixed(3)} to ${wanted.end.toFixed(3)} s` : "";
      status.textContent = range;
      if (!this.image) return;
      const url = this.imageUrl + (this.isZoomed ? `?${new URLSearchParams(wanted)}` : "");
      this.loading?.abort();
      const { signal } = (this.loading = new AbortController());
      status.ariaBusy = "true";
      try {
        const response = await fetch(url, { signal });
        const body = await response.text();
        if (response.ok) set(this.image, { href: url });
        else status.textContent = new DOMParser().parseFromString(body, "text/html").getElementById("problem")?.textContent;
        if (response.ok) this.imageWindow = wanted;
        this.drawImage();
      } catch (error) {
        if (signal.aborted) return;
        document.dispatchEvent(new CustomEvent("failed", { detail: error }));
      }
      status.ariaBusy = "false";
    }

    // Mark a span of time from top to bottom.
    shade(span) {
      const [left, right] = span ? [span.start, span.end].map((time) => clamp(this.fractionOf(time), 0, 1)) : [0, 0];
      set(this.find(".band"), { x: `${100 * left}%`, width: `${100 * (right - left)}%` });
    }

    get time() {
      return Number(this.audio.dataset.start) + this.audio.currentTime / this.audio.dataset.stretch;
    }

    set time(time) {
      this.audio.currentTime = Math.max(0, time - this.audio.dataset.start) * this.audio.dataset.stretch;
    }

    play(start, end) {
      if (!this.audio) return;
      [this.time, this.stopTime] = [start, end];
      this.audio.play().catch(() => {}); // A later click may interrupt it.
    }

    togglePlay() {
      if (!this.audio?.paused) return this.audio?.pause();
      const { start, end } = this.window;
      const isWithin = start <= this.time && this.time < end;
      this.play(isWithin ? this.time : start, end);
    }

    drawPlayhead() {
      const fraction = this.audio?.currentTime ? this.fractionOf(this.time) : -1;
      set(this.find(".playhead"), { x: `${100 * clamp(fraction, -1, 2)}%` });
    }

    follow() {
      cancelAnimationFrame(this.nextFrame);
      Object.assign(this.audio, { preservesPitch: false, playbackRate: Number(this.find(".speed").value) });
      if (this.time >= this.stopTime) this.audio.pause();
      if (this.audio.paused) this.stopTime = undefined;
      else this.nextFrame = requestAnimationFrame(() => this.follow());
      this.drawPlayhead();
    }

    // Two models' pictures of one recording move together.
    get twins() {
      const index = all(this.root.closest(".scene")).indexOf(this);
      return [...document.querySelectorAll(".scene")].flatMap((scene) => all(scene)[index] ?? []);
    }
  }

  const timelineOf = (element) => timelines.get(element.closest?.(".recording"));

  // The timeline and the extent of a mark, or of a row's match.
  function locate(element) {
    const { match } = element.dataset;
    const isChosen = (mark) => (match === undefined ? mark === element : mark.dataset.match === match);
    const found = all(element.closest(".scene") ?? element).map((timeline) => [timeline, timeline.extentOf(isChosen)]);
    return found.find(([, extent]) => extent) ?? [];
  }

  function listenTo(element) {
    const [timeline, extent] = locate(element);
    if (!timeline) return;
    for (const twin of timeline.twins) twin.zoomTo(extent);
    timeline.root.scrollIntoView({ block: "nearest" });
    const { start, end } = timeline.window;
    timeline.play(Math.max(start, extent.start - LEAD_SECONDS), Math.min(end, extent.end + LEAD_SECONDS));
  }

  // A drag zooms to its span. A click plays the mark under it, or else moves the player.
  function drag(timeline, down) {
    const from = timeline.timeUnder(down);
    const spanTo = (event) => [from, timeline.timeUnder(event)].sort((a, b) => a - b);
    const listening = new AbortController();
    const on = (name, handle) => document.addEventListener(name, handle, { signal: listening.signal });
    on("pointermove", (move) => timeline.shade({ start: spanTo(move)[0], end: spanTo(move)[1] }));
    on("pointercancel", () => listening.abort());
    on("pointerup", (up) => {
      listening.abort();
      const [[start, end], mark] = [spanTo(up), down.target.closest(".mark")];
      if (Math.abs(up.clientX - down.clientX) > 5) {
        for (const twin of timeline.twins) twin.zoom((start + end) / 2, end - start);
      } else if (mark) listenTo(mark);
      else if (timeline.audio) [timeline.time, timeline.stopTime] = [from, undefined];
    });
  }

  function setUp() {
    for (const root of document.querySelectorAll(".recording")) {
      if (!timelines.has(root)) timelines.set(root, new Timeline(root));
    }
  }

  document.addEventListener("pointerdown", (event) => {
    if (event.button === 0 && event.target.closest(".recording .plane")) drag(timelineOf(event.target), event);
  });
  document.addEventListener("click", ({ target }) => {
    const [action, row] = [target.dataset.window, target.closest("tr[data-match]")];
    if (action) for (const twin of timelineOf(target).twins) twin.step(action);
    else if (row && !target.closest("a, button, summary")) listenTo(row);
  });
  // It captures, so that Escape zooms out before it leaves the page.
  document.addEventListener(
    "keydown",
    (event) => {
      const { key, target } = event;
      const timeline = timelineOf(target) ?? all(target.closest(".scene") ?? document)[0];
      if (!timeline || target.matches("select") || event.ctrlKey || event.metaKey || event.altKey) return;
      if (key === "Enter" && target.matches("tr[data-match]")) listenTo(target);
      else if (key === "p") timeline.togglePlay();
      else if (Object.hasOwn(KEYS, key)) for (const twin of timeline.twins) twin.step(KEYS[key]);
      else if (key === "Escape" && all().some((one) => one.isZoomed)) {
        for (const one of all()) one.step("all");
        event.stopPropagation();
      }
    },
    true,
  );
  for (const name of ["pointerover", "focusin"]) {
    document.addEventListener(name, ({ target }) => {
      const element = target.closest?.("[data-match]");
      const [pointed, extent] = element ? locate(element) : [];
      for (const timeline of all()) timeline.shade(timeline === pointed ? extent : null);
    });
  }
  // The events of media do not bubble.
  for (const name of ["play", "pause", "seeking", "timeupdate", "change"]) {
    document.addEventListener(name, ({ target }) => target.matches("audio, .speed") && timelineOf(target).follow(), true);
  }
  document.addEventListener("play", ({ target }) => all().forEach(({ audio }) => audio !== target && audio?.pause()), true);
  document.addEventListener("input", () => all().forEach((timeline) => timeline.drawTags()));
  document.addEventListener("DOMContentLoaded", setUp);
  document.addEventListener("filled", setUp);
})();
