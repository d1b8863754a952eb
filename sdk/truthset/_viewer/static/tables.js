// Sorts a table by the column whose heading is pressed, and finds rows of a long table by name.
"use strict";

(() => {
  const byText = new Intl.Collator(undefined, { numeric: true }).compare;
  const orders = new Map(); // By a table's id, so that a new filter keeps its order.
  const searches = new Map(); // Likewise.
  const MANY_ROWS = 30;

  function keyOf(cell) {
    if (!("value" in cell.dataset)) return cell.textContent.trim();
    const number = Number(cell.dataset.value.replace("inf", "Infinity"));
    if (cell.dataset.value === "None") return null;
    return Number.isNaN(number) ? cell.dataset.value : number;
  }

  function sort(heading, direction) {
    const table = heading.closest("table");
    const sign = direction === "ascending" ? 1 : -1;
    const rows = [...table.tBodies[0].rows].map((row) => [keyOf(row.cells[heading.cellIndex]), row]);
    rows.sort(([a], [b]) => {
      if (a === null || b === null) return (a === null) - (b === null); // Undefined comes last.
      const areNumbers = typeof a === "number" && typeof b === "number";
      return sign * (areNumbers ? (a > b) - (a < b) : byText(a, b));
    });
    table.tBodies[0].append(...rows.map(([, row]) => row));
    for (const other of heading.parentElement.children) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", direction);
    if (table.id) orders.set(table.id, [heading.textContent, direction]);
  }

  document.addEventListener("click", (event) => {
    const heading = event.target.closest(".sortable thead button")?.parentElement;
    if (!heading) return;
    sort(heading, heading.getAttribute("aria-sort") === "ascending" ? "descending" : "ascending");
  });

  function addSearch(table) {
    const [rows, id] = [[...table.tBodies[0].rows], `find-in-${table.id}`];
    if (rows.length <= MANY_ROWS || document.getElementById(id)) return;
    const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
    const name = `Find a ${table.tHead.rows[0].cells[0].textContent}`;
    const input = make("input", { id, placeholder: name, ariaLabel: name, autocomplete: "off" });
    const [count, box] = [make("output"), make("div", { className: "row-search" })];
    const search = () => {
      searches.set(table.id, input.value);
      const text = input.value.trim().toLowerCase();
      for (const row of rows) row.hidden = !row.cells[0].textContent.toLowerCase().includes(text);
      const found = rows.filter((row) => !row.hidden).length.toLocaleString("en");
      count.value = text ? `${found} of ${rows.length.toLocaleString("en")}` : `${found} rows`;
    };
    input.value = searches.get(table.id) ?? "";
    input.addEventListener("input", search);
    box.append(input, count);
    table.parentElement.before(box);
    search();
  }

  function addSearches() {
    for (const cell of document.querySelectorAll(".sortable[id] tbody tr:first-child > th:first-child")) {
      addSearch(cell.closest("table"));
    }
  }

  document.addEventListener("DOMContentLoaded", addSearches);
  document.addEventListener("filled", () => {
    addSearches();
    for (const [id, [name, direction]] of orders) {
      const headings = [...(document.getElementById(id)?.tHead.rows[0].cells ?? [])];
      const heading = headings.find((cell) => cell.textContent === name);
      if (heading && !heading.hasAttribute("aria-sort")) sort(heading, direction);
    }
  });
})();
