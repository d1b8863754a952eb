// Sorts a table by the column whose heading is pressed.
"use strict";

(() => {
  const byText = new Intl.Collator(undefined, { numeric: true }).compare;
  const orders = new Map(); // By a table's id, so that a new filter keeps its order.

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

  document.addEventListener("filled", () => {
    for (const [id, [name, direction]] of orders) {
      const headings = [...(document.getElementById(id)?.tHead.rows[0].cells ?? [])];
      const heading = headings.find((cell) => cell.textContent === name);
      if (heading && !heading.hasAttribute("aria-sort")) sort(heading, direction);
    }
  });
})();
