// A video's page: steps through its frames, and replaces only their pictures and matches.
"use strict";

(() => {
  const byId = (id) => document.getElementById(id);
  const KEYS = { ",": "previous", ".": "next", "<": "switch-before", ">": "switch-after", p: "play" };
  let wanted = null; // The frame to fetch next. Those that were asked for meanwhile are skipped.
  let isLoading = false;
  let isPlaying = false;

  function targets() {
    const slider = byId("frame");
    const frame = slider.valueAsNumber;
    const switches = JSON.parse(slider.dataset.switches);
    return {
      previous: frame > Number(slider.min) ? frame - 1 : undefined,
      next: frame < Number(slider.max) ? frame + 1 : undefined,
      "switch-before": switches.findLast((number) => number < frame),
      "switch-after": switches.find((number) => number > frame),
    };
  }

  function updateButtons() {
    if (!byId("frame")) return;
    for (const [step, frame] of Object.entries(targets())) {
      document.querySelector(`[data-step="${step}"]`)?.setAttribute("aria-disabled", frame === undefined);
    }
    byId("play").textContent = isPlaying ? "Pause" : "Play";
  }

  // The picture is loaded first, so that it changes together with its boxes.
  async function load(frame) {
    const slider = byId("frame");
    const url = new URL(location);
    url.searchParams.set("frame", frame);
    const page = new DOMParser().parseFromString(await (await fetch(url)).text(), "text/html");
    const pictures = [...page.querySelectorAll(".scenes image")].map((image) =>
      Object.assign(new Image(), { src: image.getAttribute("href") }).decode(),
    );
    await Promise.allSettled(pictures);
    if (!slider.isConnected) return;
    const scenes = page.querySelector(".scenes");
    document.querySelector(".scenes").replaceWith(scenes);
    scenes.dispatchEvent(new Event("filled", { bubbles: true }));
    if (wanted === null && !isPlaying) remember(frame);
  }

  // Browsers limit how often the address may change, so it is not done for each frame.
  function remember(frame) {
    const url = new URL(location);
    url.searchParams.set("frame", frame);
    history.replaceState(null, "", url);
  }

  async function show(frame) {
    if (frame === undefined) return;
    const slider = byId("frame");
    slider.value = byId("frame-number").value = wanted = frame;
    updateButtons();
    if (isLoading) return;
    isLoading = true;
    try {
      while (wanted !== null && slider.isConnected) {
        const pause = isPlaying ? 1000 / Number(slider.dataset.rate) : 0;
        const loading = load(wanted);
        wanted = null;
        await Promise.all([loading, new Promise((resolve) => setTimeout(resolve, pause))]);
        if (!isPlaying || wanted !== null || !slider.isConnected) continue;
        if (targets().next === undefined) act("play");
        else show(targets().next);
      }
    } catch (error) {
      isPlaying = false;
      document.dispatchEvent(new CustomEvent("failed", { detail: error }));
    }
    isLoading = false;
    updateButtons();
  }

  function act(step) {
    isPlaying = step === "play" && !isPlaying;
    if (step !== "play") show(targets()[step]);
    else if (isPlaying) show(targets().next ?? Number(byId("frame").min));
    else remember(byId("frame").value);
    updateButtons();
  }

  document.addEventListener("click", ({ target }) => {
    const step = target.closest("[data-step]")?.dataset.step;
    if (step) act(step);
  });
  document.addEventListener("input", ({ target }) => {
    if (target.id === "frame") show(target.valueAsNumber);
  });
  document.addEventListener("change", ({ target }) => {
    if (target.id !== "frame-number") return;
    if (target.value) byId("frame").value = target.value; // The slider keeps it in range.
    show(byId("frame").valueAsNumber);
  });
  document.addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("#frame-number, select");
    if (!byId("frame") || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    if (Object.hasOwn(KEYS, event.key)) act(KEYS[event.key]);
  });
  document.addEventListener("emptying", ({ target }) => {
    if (target.id === "main") [isPlaying, wanted] = [false, null];
  });
  document.addEventListener("DOMContentLoaded", updateButtons);
  document.addEventListener("filled", updateButtons);
})();
