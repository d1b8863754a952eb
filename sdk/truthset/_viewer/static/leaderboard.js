// Applies the front page's menus at once, and keeps its empty fields out of the URL.
"use strict";

document.addEventListener("change", ({ target }) => {
  if (target.matches("#board-form select")) target.form.requestSubmit();
});

document.addEventListener("formdata", ({ target, formData }) => {
  if (target.id !== "board-form") return;
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});
