// Follows links and forms without leaving the page, and fetches its slow panels one by one.
"use strict";

(() => {
  const main = document.getElementById("main");
  const byId = (id) => document.getElementById(id);
  const emit = (element, name) => element.dispatchEvent(new Event(name, { bubbles: true }));
  const SERVER_ERROR = `<p id="problem" class="problem">The viewer hit an error. See its terminal for details.</p>`;
  let latest = new AbortController();
  let shown = location.pathname + location.search;

  async function fetchPage(url, signal) {
    const response = await fetch(url, { signal });
    const text = response.status < 500 ? await response.text() : SERVER_ERROR;
    return new DOMParser().parseFromString(text, "text/html");
  }

  async function fillPanels(signal) {
    const waiting = ["plots", "errors", "intervals", "verdict", "slices"].map(byId);
    for (const panel of waiting.filter((panel) => panel?.ariaBusy === "true")) {
      const page = await fetchPage(panel.dataset.source, signal);
      const problem = page.getElementById("problem");
      preservingState(() => {
        emit(panel, "emptying");
        panel.replaceChildren(...(problem ? [problem] : page.body.childNodes));
      });
      problem?.removeAttribute("id");
      panel.ariaBusy = "false";
      emit(panel, "filled");
    }
  }

  function preservingState(change) {
    const focused = document.activeElement;
    const opened = [...main.querySelectorAll("details[open][id]")].map((details) => details.id);
    const scrolled = [...main.querySelectorAll(".scroll")].map((one) => [one, one.scrollTop]);
    change();
    for (const [one, top] of scrolled) if (top) one.scrollTop = top;
    for (const id of opened) byId(id)?.setAttribute("open", "");
    if (focused === document.activeElement) return;
    const successor = focused.isConnected ? focused : byId(focused.id);
    (successor ?? main).focus({ preventScroll: true });
    if (successor?.selectionStart === 0) successor.selectionStart = focused.selectionStart;
  }

  // A panel is kept if its source URL is unchanged. Otherwise it is dimmed until it reloads.
  function show(page, isSamePage) {
    const next = document.adoptNode(page.getElementById("main"));
    const staying = new Map();
    for (const panel of isSamePage ? next.querySelectorAll("[data-source]") : []) {
      const old = byId(panel.id);
      const isCurrent = old?.dataset.source === panel.dataset.source && old.ariaBusy === "false";
      if (!old || (!isCurrent && "placeholder" in panel.dataset)) continue;
      old.dataset.source = panel.dataset.source;
      old.ariaBusy = String(!isCurrent);
      // Laying out a table of a thousand classes again would take a second. Plots are purged below.
      if (old.parentElement === main && !old.querySelector(".plot")) staying.set(panel, old);
      else panel.replaceWith(old);
    }
    emit(main, "emptying");
    const children = [...next.children].map((child) => staying.get(child) ?? child);
    for (const child of [...main.children]) if (!children.includes(child)) child.remove();
    for (const [index, child] of children.entries()) {
      if (main.children[index] !== child) main.insertBefore(child, main.children[index] ?? null);
    }
    delete main.dataset.stale;
    document.title = page.title;
  }

  // The results on the page answer an earlier request, so they fade, or go if they are a query's.
  function showProblem(text, isAboutInput) {
    if (!byId("problem")) {
      main.prepend(Object.assign(document.createElement("p"), { id: "problem", className: "problem" }));
    }
    byId("problem").textContent = text;
    byId("where")?.setAttribute("aria-invalid", String(isAboutInput));
    main.toggleAttribute("data-stale", true);
    if (byId("sql")) return;
    const back = Object.assign(document.createElement("a"), { id: "restore", href: shown });
    back.textContent = "Go back to them";
    byId("problem").append(document.createElement("br"), "The faded results are from before. ", back);
  }

  async function go(url, { isNew = true } = {}) {
    latest.abort();
    const { signal } = (latest = new AbortController());
    main.ariaBusy = "true";
    try {
      const page = await fetchPage(url, signal);
      const problem = page.getElementById("problem")?.textContent;
      const isSamePage = url.pathname === new URL(shown, location).pathname;
      if (!page.getElementById("main")) {
        showProblem(problem, false);
      } else if (problem && isNew && isSamePage) {
        showProblem(problem, Boolean(page.getElementById("where")));
      } else {
        const scrolled = scrollY;
        if (isNew) history.pushState(null, "", url);
        shown = url.pathname + url.search;
        preservingState(() => show(page, isSamePage));
        emit(main, "filled");
        const target = isNew && byId(url.hash.slice(1));
        if (target) target.focus({ preventScroll: true });
        if (target) target.scrollIntoView();
        else if (isNew) scrollTo(0, isSamePage ? scrolled : 0);
      }
      main.ariaBusy = "false";
      await fillPanels(signal);
    } catch (error) {
      onFetchError(error);
    }
  }

  function onFetchError(error) {
    if (error.name === "AbortError") return;
    main.ariaBusy = "false";
    showProblem("The viewer is not responding. Is truthset view still running?", false);
  }

  async function download(url) {
    const response = await fetch(url);
    if (!response.ok) {
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      return showProblem(page.getElementById("problem").textContent, true);
    }
    const href = URL.createObjectURL(await response.blob());
    Object.assign(document.createElement("a"), { href, download: "truthset.csv" }).click();
    byId("problem").textContent = "";
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  }

  document.addEventListener("click", (event) => {
    const link = event.target.closest("main a[href]:not([target])");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(new URL(link.href));
  });

  document.addEventListener("submit", (event) => {
    event.preventDefault();
    const { target: form, submitter } = event;
    const action = submitter?.getAttribute("formaction") ?? form.getAttribute("action");
    const url = new URL(action ?? location.pathname, location);
    url.search = new URLSearchParams(new FormData(form));
    if (!url.searchParams.get("where")) url.searchParams.delete("where");
    if (submitter && "downloads" in submitter.dataset) download(url).catch(onFetchError);
    else go(url);
  });

  document.addEventListener("change", ({ target }) => {
    if (!target.dataset.parameter) return;
    const url = new URL(shown, location);
    url.searchParams.set(target.dataset.parameter, target.value);
    url.searchParams.delete("page");
    go(url);
  });

  document.addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (key === "Enter" && (event.ctrlKey || event.metaKey)) target.form?.requestSubmit();
    const isModified = event.ctrlKey || event.metaKey || event.altKey;
    if (event.defaultPrevented || isModified) return;
    // Up and down still move a slider, and scroll a table.
    const takesKeys = target.closest("select, textarea, audio, input:not([type=checkbox], [type=range])");
    if (takesKeys && key !== "Escape") return;
    if (key === "/" && byId("where")) {
      event.preventDefault();
      byId("where").focus();
    }
    const link = { ArrowLeft: "before", ArrowRight: "after", Escape: "back" }[key];
    if (link && byId("back") && !event.shiftKey) {
      event.preventDefault();
      byId(link)?.click();
    }
  });

  document.addEventListener("go", (event) => go(event.detail));
  document.addEventListener("failed", (event) => onFetchError(event.detail));
  addEventListener("popstate", () => {
    if (shown !== location.pathname + location.search) go(new URL(location), { isNew: false });
  });
  fillPanels(latest.signal).catch(onFetchError);
})();
