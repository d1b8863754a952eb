// A sample's page: the confidence slider, the layers, and highlighting a match.
"use strict";

(() => {
  const chosen = new Map(); // The user's settings, which persist from one sample to the next.

  // The same rule as _status_at in scene.py.
  function statusOf(element, threshold) {
    const { status, confidence } = element.dataset;
    if (!(Number(confidence) < threshold)) return status;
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
    const threshold = slider.valueAsNumber;
    const statuses = JSON.parse(document.getElementById("statuses").textContent);
    document.getElementById("threshold").textContent = threshold.toFixed(2);
    for (const element of stage.querySelectorAll("[data-confidence]")) {
      const status = statusOf(element, threshold);
      element.classList.remove("gone", ...Object.keys(statuses));
      element.classList.add(status);
      for (const [index, name] of [".sign", ".named"].entries()) {
        const text = element.querySelector(`:scope > ${name}, :scope > :is(text, td) > ${name}`);
        if (text && status !== "gone") text.textContent = statuses[status][index];
      }
    }
  }

  function highlight(event) {
    const match = event.target.closest?.("[data-match]");
    for (const element of document.querySelectorAll(".pointed, .pointing")) {
      element.classList.remove("pointed", "pointing");
    }
    const scene = match?.closest(".scene");
    if (!scene) return;
    const same = scene.querySelectorAll(`[data-match="${match.dataset.match}"]`);
    for (const element of same) element.classList.add("pointed");
    scene.classList.toggle("pointing", same.length > 1);
  }

  document.addEventListener("input", ({ target }) => {
    if (target.id === "confidence") chosen.set("confidence", target.value);
    else if (target.dataset.layer) chosen.set(target.dataset.layer, target.checked);
    else return;
    update();
  });
  document.addEventListener("pointerover", highlight);
  document.addEventListener("focusin", highlight);
  document.addEventListener("DOMContentLoaded", update);
  document.addEventListener("filled", update);
})();
