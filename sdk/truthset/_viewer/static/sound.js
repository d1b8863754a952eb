// Plays recordings, and zooms their timelines in answer to clicks and keys.
"use strict";

(() => {
  const LEAD_SECONDS = 0.25; // What is played before and after a match.
  const MOVES = { earlier: [-0.5, 1], later: [0.5, 1], in: [0, 1 / 3], out: [0, 3], all: [0, Infinity] };
  const KEYS = { "[": "earlier", "]": "later", "+": "in", "=": "in", "-": "out", 0: "all" };
  const timelines = new WeakMap(); // By their elements.
  const players = new WeakMap(); // By their timelines.

  // Its times are those of the timeline, though its audio may start later and run slower.
  class Player {
    constructor(timeline) {
      const [audio, speed] = ["audio", ".speed"].map(timeline.find);
      Object.assign(this, { timeline, audio, start: Number(audio.dataset.start), stretch: Number(audio.dataset.stretch) });
      const setSpeed = () => (audio.playbackRate = audio.defaultPlaybackRate = Number(speed.value));
      audio.preservesPitch = false; // Slowing is what makes ultrasound audible.
      setSpeed();
      speed.addEventListener("change", setSpeed);
      for (const name of ["play", "pause", "seeking", "timeupdate"]) audio.addEventListener(name, () => this.follow());
      audio.addEventListener("play", () => {
        for (const other of document.querySelectorAll("audio")) if (other !== audio) other.pause();
      });
      audio.addEventListener("error", () => (timeline.find("output").textContent = "The audio cannot be played."));
    }

    get time() {
      return this.start + this.audio.currentTime / this.stretch;
    }

    // Playing stops at `end`, if there is one.
    seek(time, end) {
      this.span = end === undefined ? null : { start: time, end };
      this.audio.currentTime = Math.max(0, time - this.start) * this.stretch;
      this.timeline.drawPlayhead(time);
    }

    play(start, end) {
      this.seek(start, end);
      this.audio.play().catch(() => {}); // A later click may interrupt it, and errors have their own event.
    }

    toggle() {
      if (!this.audio.paused) return this.audio.pause();
      const { start, end } = this.timeline.window;
      this.play(start <= this.time && this.time < end && !this.audio.ended ? this.time : start, end);
    }

    follow() {
      const { audio, span, time } = this;
      const isMovedAway = span && audio.seeking && Math.abs(time - span.start) > 0.01;
      if (span && time >= span.end && !isMovedAway) audio.pause();
      if (audio.paused || isMovedAway) this.span = null;
      this.timeline.drawPlayhead(time);
      cancelAnimationFrame(this.nextFrame);
      if (!audio.paused) this.nextFrame = requestAnimationFrame(() => this.follow());
    }
  }

  const timelineOf = (element) => timelines.get(element.closest(".recording"));
  const timelinesIn = (root) => [...root.querySelectorAll(".recording")].flatMap((one) => timelines.get(one) ?? []);

  // Two models' timelines of one recording move together.
  function linked(timeline) {
    const index = timelinesIn(timeline.root.closest(".scene")).indexOf(timeline);
    return [...document.querySelectorAll(".scene")].flatMap((scene) => timelinesIn(scene)[index] ?? []);
  }

  const move = (timeline, name) => linked(timeline).forEach((one) => one.move(...MOVES[name]));

  // The timeline and the extent of a row's match, or of a mark's.
  function locate(element) {
    const { match } = element.dataset;
    const isChosen = (mark) => (match === undefined ? mark === element : mark.dataset.match === match);
    const found = timelinesIn(element.closest(".scene") ?? element).map((one) => [one, one.extentOf(isChosen)]);
    return found.find(([, extent]) => extent) ?? [];
  }

  function listenTo(element) {
    const [timeline, extent] = locate(element);
    if (!timeline) return;
    for (const one of linked(timeline)) one.zoomTo(extent);
    timeline.root.scrollIntoView({ block: "nearest" });
    const { start, end } = timeline.window;
    players.get(timeline)?.play(Math.max(start, extent.start - LEAD_SECONDS), Math.min(end, extent.end + LEAD_SECONDS));
  }

  // A drag zooms to its span. A click plays the mark under it, or else moves the player.
  function drag(timeline, down) {
    const from = timeline.timeUnder(down);
    const spanTo = (event) => ({ start: Math.min(from, timeline.timeUnder(event)), end: Math.max(from, timeline.timeUnder(event)) });
    const listening = new AbortController();
    const on = (name, handle) => document.addEventListener(name, handle, { signal: listening.signal });
    const stop = () => [listening.abort(), timeline.shade(null)];
    on("pointermove", (event) => timeline.shade(spanTo(event)));
    on("pointercancel", stop);
    on("pointerup", (up) => {
      stop();
      const { start, end } = spanTo(up);
      const mark = down.target.closest(".mark");
      if (Math.abs(up.clientX - down.clientX) > 5) linked(timeline).forEach((one) => one.zoom((start + end) / 2, end - start));
      else if (mark) listenTo(mark);
      else players.get(timeline)?.seek(from);
    });
  }

  function onKey(event) {
    const { key, target } = event;
    const timeline = timelineOf(target) ?? timelinesIn(target.closest(".scene") ?? document)[0];
    if (!timeline || event.ctrlKey || event.metaKey || event.altKey) return;
    if (key === "Escape" && timelinesIn(document).some((one) => one.isZoomed)) {
      for (const one of timelinesIn(document)) one.move(...MOVES.all);
      event.stopPropagation();
    } else if (key === "Enter" && target.matches("tr[data-match]")) listenTo(target);
    else if (key === "p") players.get(timeline)?.toggle();
    else if (Object.hasOwn(KEYS, key) && !target.matches("select")) move(timeline, KEYS[key]);
  }

  function shadeMatch({ target }) {
    const element = target.closest?.("[data-match]") ?? document.activeElement.closest("[data-match]");
    const [pointed, extent] = element ? locate(element) : [];
    for (const timeline of timelinesIn(document)) timeline.shade(timeline === pointed ? extent : null);
  }

  function setUp() {
    for (const root of document.querySelectorAll(".recording")) {
      if (timelines.has(root)) continue;
      const timeline = new Timeline(root);
      timelines.set(root, timeline);
      if (timeline.find("audio")) players.set(timeline, new Player(timeline));
    }
  }

  document.addEventListener("pointerdown", (event) => {
    if (!event.button && event.target.closest(".recording .plane")) drag(timelineOf(event.target), event);
  });
  document.addEventListener("click", ({ target }) => {
    const row = target.closest("tr[data-match]");
    if (target.dataset.window) move(timelineOf(target), target.dataset.window);
    else if (row && !target.closest("a, details")) listenTo(row);
  });
  document.addEventListener("keydown", onKey, { capture: true }); // Before Escape leaves the page.
  document.addEventListener("pointerover", shadeMatch);
  document.addEventListener("focusin", shadeMatch);
  document.addEventListener("emptying", ({ target }) => timelinesIn(target).forEach((one) => one.loading?.abort()));
  document.addEventListener("DOMContentLoaded", setUp);
  document.addEventListener("filled", setUp);
})();
