// Zooms and pans a sample's pictures. Those of one subject, such as two models', move together.
"use strict";

(() => {
  const WHOLE = { x: 0, y: 0, size: 1 }; // The part that is in view, in fractions of the picture.
  const SMALLEST = 1 / 64;
  const STEPS = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 };
  const PANS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
  const views = new Map(); // By subject. They last from one frame of a video to the next.
  const pointers = new Map(); // Where each finger or mouse that is down on a picture last was.
  let subject = null; // The one that was touched last, which keys and buttons act on.
  let zoomedRow = null;
  let scrolledAt = -Infinity;

  const pictures = () => [...document.querySelectorAll(".canvas")];
  const viewOf = (canvas) => views.get(canvas.dataset.subject) ?? WHOLE;
  const current = () => pictures().find((canvas) => canvas.dataset.subject === subject) ?? pictures()[0];
  const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

  function draw() {
    for (const canvas of pictures()) {
      const { x, y, size } = viewOf(canvas);
      const [left, top, width, height] = canvas.dataset.view.split(" ").map(Number);
      const plane = canvas.querySelector(".plane");
      plane.setAttribute("viewBox", `${left + x * width} ${top + y * height} ${size * width} ${size * height}`);
      plane.setAttribute("font-size", (16 * size * width) / plane.getAttribute("width")); // For the shadows.
      canvas.classList.toggle("zoomed", size < 1);
    }
    const label = document.querySelector('[data-picture-zoom="0"]');
    if (label && current()) label.textContent = `${Number((1 / viewOf(current()).size).toFixed(1))}×`;
    document.dispatchEvent(new Event("redrawn"));
  }

  function setView(canvas, x, y, size) {
    subject = canvas.dataset.subject;
    views.set(subject, { x: clamp(x, 0, 1 - size), y: clamp(y, 0, 1 - size), size });
    zoomedRow = null;
    draw();
  }

  // Magnifies by a factor, and takes what is at one point of the frame to another.
  function move(canvas, factor, from = [0.5, 0.5], to = from) {
    const view = viewOf(canvas);
    const size = view.size / factor > 0.999 ? 1 : Math.max(view.size / factor, SMALLEST);
    setView(canvas, view.x + from[0] * view.size - to[0] * size, view.y + from[1] * view.size - to[1] * size, size);
  }

  function inFrame(canvas, x, y) {
    const frame = canvas.getBoundingClientRect();
    return [(x - frame.left) / frame.width, (y - frame.top) / frame.height];
  }

  function reset() {
    views.clear();
    zoomedRow = null;
    draw();
  }

  const step = (key) => (key === "0" ? reset() : move(current(), STEPS[key]));

  // Zooms to a match, or back out if the pictures are already zoomed to it.
  function showMatch(row) {
    if (row === zoomedRow) return reset();
    let shown = null;
    for (const canvas of row.closest(".scene").querySelectorAll(".canvas")) {
      const same = `.canvas[data-subject="${canvas.dataset.subject}"] .plane [data-match="${row.dataset.match}"]`;
      const boxes = [...row.closest(".scene").querySelectorAll(same)]
        .filter((mark) => mark.getClientRects().length)
        .map((mark) => mark.getBBox());
      if (!boxes.length) continue;
      const [left, top, width, height] = canvas.dataset.view.split(" ").map(Number);
      const xs = boxes.flatMap((box) => [box.x, box.x + box.width]).map((x) => (x - left) / width);
      const ys = boxes.flatMap((box) => [box.y, box.y + box.height]).map((y) => (y - top) / height);
      const [[x, across], [y, down]] = [xs, ys].map((ends) => [Math.min(...ends), Math.max(...ends) - Math.min(...ends)]);
      const size = clamp(2 * Math.max(across, down), 1 / 12, 1);
      setView(canvas, x + (across - size) / 2, y + (down - size) / 2, size);
      shown ??= canvas;
    }
    zoomedRow = shown && row;
    shown?.scrollIntoView({ block: "nearest" });
  }

  // The centre of the pointers that are down, and the distance between two.
  function grip(canvas) {
    const [a, b = a] = pointers.values();
    return [inFrame(canvas, (a.x + b.x) / 2, (a.y + b.y) / 2), Math.hypot(a.x - b.x, a.y - b.y) || 1];
  }

  function onWheel(event) {
    const canvas = event.currentTarget;
    const isScrolling = event.timeStamp - scrolledAt < 300 || (event.deltaY >= 0 && viewOf(canvas).size === 1);
    if (isScrolling && !event.ctrlKey) return; // The page is passing under the pointer.
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 4 : 1); // A touchpad's pinch has Ctrl.
    move(canvas, Math.exp(-clamp(pixels, -200, 200) / 300), inFrame(canvas, event.clientX, event.clientY));
  }

  function prepare() {
    for (const canvas of pictures()) canvas.addEventListener("wheel", onWheel, { passive: false });
    if (views.size) draw();
  }

  document.addEventListener("pointerdown", (event) => {
    const canvas = event.target.closest(".canvas");
    if (!canvas || event.button) return;
    subject = canvas.dataset.subject;
    pointers.set(event.pointerId, { x: event.clientX, y: event.clientY, canvas });
  });
  document.addEventListener("pointermove", (event) => {
    const pointer = pointers.get(event.pointerId);
    if (!pointer) return;
    // A video that plays replaces its pictures during a drag.
    const canvas = pointer.canvas.isConnected ? pointer.canvas : current();
    const [from, apart] = grip(canvas);
    Object.assign(pointer, { x: event.clientX, y: event.clientY });
    const [to, nowApart] = grip(canvas);
    move(canvas, nowApart / apart, from, to);
  });
  for (const name of ["pointerup", "pointercancel"]) {
    document.addEventListener(name, (event) => pointers.delete(event.pointerId));
  }
  document.addEventListener("dblclick", (event) => {
    const canvas = event.target.closest(".canvas");
    if (canvas) move(canvas, event.shiftKey ? 0.5 : 2, inFrame(canvas, event.clientX, event.clientY));
  });
  document.addEventListener("click", ({ target }) => {
    const row = target.closest("tr[data-match]");
    if (target.dataset.pictureZoom) step(target.dataset.pictureZoom);
    else if (row && !target.closest("details, a")) showMatch(row);
  });
  document.addEventListener(
    "keydown",
    (event) => {
      const { key, target } = event;
      const isTyping = target.matches("select, textarea, input:not([type=checkbox], [type=range])");
      if (!current() || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
      if (key === "0" || Object.hasOwn(STEPS, key)) step(key);
      else if (key === "Enter" && target.matches("tr[data-match]")) showMatch(target);
      else if (event.shiftKey && Object.hasOwn(PANS, key)) {
        event.preventDefault();
        move(current(), 1, [0, 0], PANS[key].map((sign) => sign / 5));
      }
    },
    { capture: true }, // Before navigation.js takes the arrow keys.
  );
  addEventListener("scroll", (event) => (scrolledAt = event.timeStamp));
  document.addEventListener("emptying", ({ target }) => {
    if (target.id !== "main") return;
    views.clear();
    pointers.clear();
  });
  document.addEventListener("DOMContentLoaded", prepare);
  document.addEventListener("filled", prepare);
})();
