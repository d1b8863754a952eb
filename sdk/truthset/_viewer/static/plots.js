// Draws the figures that a page holds as JSON, in the page's own colours.
"use strict";

(() => {
  const plotlySource = document.currentScript.dataset.plotly;
  let loading;

  // A report embeds Plotly. The viewer loads it when a page first has a plot.
  function plotly() {
    if (window.Plotly) return Promise.resolve();
    loading ??= new Promise((loaded) => {
      const script = Object.assign(document.createElement("script"), { src: plotlySource });
      script.addEventListener("load", loaded);
      document.head.append(script);
    });
    return loading;
  }

  function themed(layout, plot, traces) {
    const style = getComputedStyle(document.documentElement);
    const colour = (name) => style.getPropertyValue(name).trim();
    const axis = { gridcolor: colour("--line"), zeroline: false, linecolor: colour("--line") };
    const isAbove = traces.length <= 6 || plot.clientWidth < 420; // A long legend then scrolls.
    return {
      ...layout,
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      font: { family: style.fontFamily, size: 11, color: colour("--muted") },
      margin: { l: 8, r: 8, t: 8, b: 8 },
      hovermode: "closest",
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
      modebar: { bgcolor: "transparent", color: colour("--muted"), activecolor: colour("--text") },
      legend: isAbove ? { orientation: "h", x: 0, y: 1, yanchor: "bottom", maxheight: 80 } : {},
      xaxis: { ...axis, ...layout.xaxis, title: { ...layout.xaxis.title, standoff: 8 } },
      yaxis: { ...axis, ...layout.yaxis, title: { ...layout.yaxis.title, standoff: 8 } },
    };
  }

  async function draw(plot) {
    const { data, layout } = JSON.parse(plot.nextElementSibling.textContent);
    const isNew = !plot.data;
    await Plotly.react(plot, data, themed(layout, plot, data), {
      responsive: true,
      displaylogo: false,
      modeBarButtons: [["toImage", "resetScale2d"]],
      showTips: false,
    });
    if (isNew && plot.dataset.classes) plot.on("plotly_click", (event) => showCell(plot, event));
    if (isNew && plot.dataset.links) plot.on("plotly_click", (event) => showPoint(plot, event));
  }

  const go = (url) => document.dispatchEvent(new CustomEvent("go", { detail: url }));

  function showPoint(plot, { points: [point] }) {
    go(new URL(JSON.parse(plot.dataset.links)[point.curveNumber][point.x], location));
  }

  function showCell(plot, event) {
    const classes = JSON.parse(plot.dataset.classes);
    const [truth, predicted] = event.points[0].pointIndex.map((index) => classes[index]);
    const url = new URL(plot.dataset.query, location);
    if (truth !== null) url.searchParams.set("true", truth);
    if (predicted !== null) url.searchParams.set("predicted", predicted);
    if (truth !== null || predicted !== null) go(url);
  }

  async function drawAll(selector) {
    if (!document.querySelector(selector)) return;
    await plotly();
    await Promise.all([...document.querySelectorAll(selector)].map(draw));
  }

  const drawNew = () => drawAll(".plot:not(.js-plotly-plot)");
  document.addEventListener("DOMContentLoaded", drawNew);
  document.addEventListener("filled", drawNew);
  document.addEventListener("emptying", (event) => {
    for (const plot of event.target.querySelectorAll(".js-plotly-plot")) Plotly.purge(plot);
  });
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawAll(".plot"));
})();
