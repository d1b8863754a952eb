// A sample's page: the confidence slider, the layers, and pointing at a match.
"use strict";

(() => {
  const chosen = new Map(); // What the user has set, which lasts from one sample to the next.

  // The same rule as Pair.status_from.
  function statusOf(element, least) {
    const { status, confidence } = element.dataset;
    if (!(Number(confidence) < least)) return status;
    if (!element.matches(".truth, [data-true]")) return "gone";
    return status === "ignored" ? status : "false_negative";
  }

  function update() {
    const stage = document.getElementById("stage");
    if (!stage) return;
    for (const box of stage.querySelectorAll("[data-layer]")) {
      box.checked = chosen.get(box.dataset.layer) ?? box.checked;
      stage.classList.toggle(`without-${box.dataset.layer}`, !box.checked);
    }
    const slider = document.getElementById("confidence");
    if (!slider || !chosen.has("confidence")) return;
    slider.value = chosen.get("confidence");
    const least = slider.valueAsNumber;
    const statuses = JSON.parse(document.getElementById("statuses").textContent);
    document.getElementById("least").textContent = least.toFixed(2);
    for (const element of stage.querySelectorAll("[data-confidence]")) {
      const status = statusOf(element, least);
      element.classList.remove("gone", ...Object.keys(statuses));
      element.classList.add(status);
      for (const [at, name] of [".sign", ".named"].entries()) {
        const text = element.querySelector(`:scope > ${name}, :scope > :is(text, td) > ${name}`);
        if (text && status !== "gone") text.textContent = statuses[status][at];
      }
    }
  }

  function point(event) {
    const match = event.target.closest?.("[data-match]");
    for (const one of document.querySelectorAll(".pointed, .pointing")) {
      one.classList.remove("pointed", "pointing");
    }
    const scene = match?.closest(".scene");
    if (!scene) return;
    const same = scene.querySelectorAll(`[data-match="${match.dataset.match}"]`);
    for (const one of same) one.classList.add("pointed");
    scene.classList.toggle("pointing", same.length > 1);
  }

  document.addEventListener("input", ({ target }) => {
    if (target.id === "confidence") chosen.set("confidence", target.value);
    else if (target.dataset.layer) chosen.set(target.dataset.layer, target.checked);
    else return;
    update();
  });
  document.addEventListener("pointerover", point);
  document.addEventListener("focusin", point);
  document.addEventListener("DOMContentLoaded", update);
  document.addEventListener("filled", update);
})();
