// Keys and small comforts. Every page of the app also works without them.
"use strict";

// An element with data-key="x" is pressed, or focused if it takes text, by that key.
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  const typing = "textarea, select, input:not([type=radio], [type=checkbox], [type=submit])";
  if (event.target.matches(typing)) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const target = [...document.querySelectorAll("[data-key]")].find(
    (element) => element.dataset.key === event.key && !element.closest("[hidden]"),
  );
  if (!target) return;
  event.preventDefault();
  target.focus();
  if (!target.matches(typing)) target.click();
});

document.addEventListener("click", (event) => {
  if (!event.target.closest("[data-unfold]")) return;
  const folds = [...document.querySelectorAll("details.fold")];
  const open = folds.some((fold) => !fold.open);
  for (const fold of folds) fold.open = open;
});
