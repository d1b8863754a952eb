// Places the tags of a picture so that none covers another. Those with no room wait for a zoom.
"use strict";

(() => {
  const GAP = 2;
  const PRECEDENCE = [".focused", ".switch", ".wrong, .false_positive, .false_negative", ":not(.ignored)", "*"];

  // Each visible tag's size, and the rectangle that it belongs to, in pixels from the picture's corner.
  function measure(canvas, selector) {
    const plane = canvas.querySelector(".plane");
    const marks = plane.querySelectorAll(".mark");
    const frame = plane.getBoundingClientRect();
    const [left, top, width, height] = canvas.dataset.view.split(" ").map(Number);
    const toScreen = plane.getScreenCTM();
    const texts = [...canvas.querySelectorAll(".tags .mark text"), ...canvas.querySelectorAll(".tags .name")];
    return texts.flatMap((text, index) => {
      const owner = text.closest(".mark") ?? text;
      const size = owner.matches(selector) && text.getBoundingClientRect();
      if (!size?.width) return [];
      const [x, y] = ["x", "y"].map((name) => parseFloat(text.getAttribute(name)) / 100);
      const isCentred = "centred" in text.dataset;
      const point = new DOMPoint(left + x * width, top + y * height).matrixTransform(toScreen);
      const rect = isCentred ? new DOMRect(point.x, point.y) : marks[index].getBoundingClientRect();
      return {
        text,
        isCentred,
        isBar: Boolean(marks[index]?.querySelector(".span")),
        isTrue: owner.matches(".truth"),
        rank: PRECEDENCE.findIndex((kind) => owner.matches(kind)) - Math.tanh(owner.dataset.confidence ?? 1) / 4,
        width: size.width + GAP,
        height: size.height,
        origin: [x * frame.width, y * frame.height],
        rect: new DOMRect(rect.x - frame.x, rect.y - frame.y, rect.width, rect.height),
        frame: new DOMRect(0, 0, frame.width, frame.height),
      };
    });
  }

  const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

  // The places that touch its mark, best first. A truth's tag prefers the bottom, and a prediction's the top.
  // A bar in a lane has room only above it.
  function places({ rect, frame, width, height, isCentred, isBar, isTrue }) {
    if (!overlap(rect, new DOMRect(-1, -1, frame.width + 2, frame.height + 2))) return [];
    const outside = [rect.top - height, rect.bottom];
    const inside = rect.height > 3 * height ? [rect.top, rect.bottom - height] : []; // It would cover a small object.
    const beside = [outside, inside].flatMap((pair) => (isTrue ? pair.reverse() : pair));
    const ys = isCentred ? [rect.top - height / 2, ...outside] : isBar ? [rect.top - height] : beside;
    const xs = isCentred ? [rect.left - width / 2] : [rect.left, rect.right - width];
    const clamp = (value, highest) => Math.max(Math.min(value, highest), 0);
    return xs.flatMap((x) =>
      ys.map((y) => new DOMRect(clamp(x, frame.width - width), clamp(y, frame.height - height), width, height)),
    );
  }

  function move({ text, origin }, place) {
    const baseline = place.top + 0.8 * place.height;
    text.setAttribute("transform", `translate(${place.left + GAP - origin[0]} ${baseline - origin[1]})`);
  }

  function arrange() {
    const pictures = [...document.querySelectorAll("[data-view]")].map((canvas) => measure(canvas, "*"));
    for (const text of document.querySelectorAll(".tags .placed")) text.classList.remove("placed");
    for (const tags of pictures) {
      const taken = [];
      for (const tag of tags.sort((a, b) => a.rank - b.rank)) {
        const place = places(tag).find((one) => !taken.some((other) => overlap(one, other)));
        if (!place) continue;
        tag.text.classList.add("placed");
        taken.push(place);
        move(tag, place);
      }
    }
  }

  // A highlighted match always has its tags, and the others stay where they are.
  document.addEventListener("pointed", ({ target }) => {
    for (const canvas of target.querySelectorAll("[data-view]")) {
      for (const tag of measure(canvas, ".pointed:not(:has(.placed))")) {
        const [place] = places(tag);
        move(tag, place ?? new DOMRect(0, -2 * tag.height));
      }
    }
  });
  document.addEventListener("redrawn", arrange);
  addEventListener("resize", arrange);
})();
