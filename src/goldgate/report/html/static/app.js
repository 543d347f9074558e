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

document.addEventListener("click", (event) => {
  const position = event.target.dataset?.showCall;
  if (position) document.querySelector(`[data-call="${position}"]`)?.focus();
});

// A page that Back takes from the browser's memory would keep what was chosen on leaving it.
addEventListener("pageshow", (event) => {
  if (!event.persisted || !location.host) return;
  for (const form of document.querySelectorAll("form[autocomplete=off]")) form.reset();
});

// While a run goes on, the part of the page that shows it is fetched again.
async function followRun(last) {
  const shown = document.querySelector("#live[data-running]");
  if (!shown) return;
  await new Promise((resolve) => setTimeout(resolve, 2000));
  if (!document.hidden && getSelection().isCollapsed) {
    const text = await fetch(location.href).then((reply) => reply.text(), () => "");
    const fresh = new DOMParser().parseFromString(text, "text/html").getElementById("live");
    if (fresh && text !== last) shown.replaceWith(fresh);
    last = text;
  }
  followRun(last);
}
followRun();
