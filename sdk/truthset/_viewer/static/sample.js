// A sample's page: the confidence slider, the layers, and highlighting a match.
"use strict";

(() => {
  const chosen = new Map(); // The user's settings, which persist from one sample to the next.
  let pointed = null;

  // The same rule as _status_at in scene.py.
  function statusOf(element, threshold) {
    const { status, confidence } = element.dataset;
    if (!(Number(confidence) < threshold)) return status;
    if (!element.matches(".truth, [data-true]")) return element.matches(".focused") ? status : "gone";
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
    if (slider) applyThreshold(stage, slider);
    stage.dispatchEvent(new Event("redrawn", { bubbles: true }));
  }

  function applyThreshold(stage, slider) {
    if (chosen.has("confidence")) slider.value = chosen.get("confidence");
    const threshold = chosen.has("confidence") ? slider.valueAsNumber : Number(slider.defaultValue);
    for (const note of stage.querySelectorAll(".hidden-rows")) {
      const count = note.dataset.confidences.split(" ").filter((text) => Number(text) < threshold).length;
      note.hidden = !count;
      note.firstChild.textContent = `${count.toLocaleString("en")} ${count === 1 ? "row is" : "rows are"} hidden by the slider`;
    }
    if (!chosen.has("confidence")) return;
    const statuses = JSON.parse(document.getElementById("statuses").textContent);
    document.getElementById("threshold").textContent = threshold.toFixed(2);
    for (const element of stage.querySelectorAll("[data-confidence]")) {
      const status = statusOf(element, threshold);
      if (element.classList.contains(status)) continue;
      element.classList.remove("gone", ...Object.keys(statuses));
      element.classList.add(status);
      for (const [index, name] of [".sign", ".named"].entries()) {
        const text = element.querySelector(`:scope > ${name}, :scope > :is(text, td) > ${name}`);
        if (text && status !== "gone") text.textContent = statuses[status][index];
      }
    }
  }

  // Away from any match, the one whose row has the keyboard's focus stays highlighted.
  function highlight({ target }) {
    const match = target.closest?.("[data-match]") ?? document.activeElement.closest("[data-match]");
    if (match === pointed) return;
    pointed = match;
    for (const element of document.querySelectorAll(".pointed, .pointing")) {
      element.classList.remove("pointed", "pointing");
    }
    const scene = match?.closest(".scene");
    if (!scene) return;
    const same = scene.querySelectorAll(`[data-match="${match.dataset.match}"]`);
    for (const element of same) element.classList.add("pointed");
    scene.classList.toggle("pointing", same.length > 1);
    scene.dispatchEvent(new Event("pointed", { bubbles: true }));
  }

  document.addEventListener("click", ({ target }) => {
    if (!target.matches(".hidden-rows button")) return;
    const slider = document.getElementById("confidence");
    chosen.set("confidence", slider.min);
    update();
  });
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
