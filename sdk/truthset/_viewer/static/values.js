// Scrolls long texts and tables to what matters: a difference, the focus, or the match that was clicked.
"use strict";

(() => {
  const MARGIN = 48; // The pixels that stay in view above it, which is more than a table's heading.
  const depth = (element, box) => element.getBoundingClientRect().top - box.getBoundingClientRect().top;

  // Unlike scrollIntoView, this leaves the page where it is.
  function reveal(element) {
    const box = element?.closest(".scroll, .passage, .versus");
    if (!box || !element.getClientRects().length) return;
    const top = depth(element, box);
    if (top < MARGIN || top > box.clientHeight - MARGIN) box.scrollTop += top - MARGIN;
  }

  // The first difference that is below what is in view, or else the first of all.
  function nextDifference(box) {
    const marks = [...box.querySelectorAll(".changed")].map((mark) => [depth(mark, box), mark]);
    marks.sort(([a], [b]) => a - b);
    const isAtEnd = box.scrollTop + box.clientHeight >= box.scrollHeight - 1;
    return (marks.find(([top]) => !isAtEnd && top > box.clientHeight - MARGIN) ?? marks[0])?.[1];
  }

  function prepare() {
    for (const passage of document.querySelectorAll(".scene .has-focus.passage")) {
      reveal(passage.querySelector(".focused"));
    }
    const boxes = [...document.querySelectorAll(".differs .versus")];
    for (const box of boxes.filter((one) => one.scrollHeight > one.clientHeight)) {
      box.parentElement.querySelector(".next-difference").hidden = false;
      const firsts = [...box.children].flatMap((side) => side.querySelector(".changed") ?? []);
      reveal(firsts.sort((a, b) => depth(a, box) - depth(b, box))[0]);
    }
  }

  document.addEventListener("click", ({ target }) => {
    if (target.matches(".next-difference")) reveal(nextDifference(target.closest(".compared").querySelector(".versus")));
    const match = target.closest("[data-match]");
    for (const other of match?.closest(".scene")?.querySelectorAll(`[data-match="${match.dataset.match}"]`) ?? []) {
      if (other.parentElement !== match.parentElement) reveal(other);
    }
  });
  document.addEventListener(
    "toggle",
    ({ target }) => target.matches(".match-metrics [open]") && target.scrollIntoView({ block: "nearest", inline: "end" }),
    { capture: true }, // It does not bubble.
  );
  document.addEventListener("DOMContentLoaded", prepare);
  document.addEventListener("filled", ({ target }) => target.id === "main" && prepare());
})();
