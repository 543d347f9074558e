// The report's views. The embedded rows and traces were escaped when the file was written.
(() => {
  const byId = (id) => document.getElementById(id);
  const once = (make, made) => () => (made ??= make());
  const parts = (id) => once(() => byId(id).textContent.split("<hr>"));
  const rows = parts("row-data");
  const traces = parts("trace-data");
  const twins = parts("twin-data");
  const facts = JSON.parse(byId("facts").textContent);
  const texts = once(() => JSON.parse(byId("texts").textContent));
  const form = byId("filters");
  const size = Number(byId("trials").dataset.size);
  let found = [];
  let page = 0;
  let open = 0;

  // The same as `fold` in search.py.
  const fold = (text) =>
    text
      .replace(/[\t\n\r]/g, " ")
      .replace(/[\p{Cc}\p{Cf}]/gu, "")
      .normalize("NFKC")
      .toLowerCase()
      .replaceAll("i\u0307", "i")
      .toUpperCase()
      .replace(/\s+/g, " ")
      .trim()
      .replace(/ ?([\][{}:,]) ?/g, "$1");

  // The address holds the filter and the page, so that Back and reloading keep them.
  function address(view, page = 0) {
    const chosen = [...new FormData(form), ["page", page && page + 1]];
    const query = String(new URLSearchParams(chosen.filter(([, value]) => value)));
    return `#${view}${query && "?"}${query}`;
  }

  function filter() {
    const { q, outcome, tag } = Object.fromEntries(new FormData(form));
    const text = fold(q);
    const fits = (n) =>
      (!outcome || (outcome === "not passed" ? facts[n][0] !== "pass" : facts[n][0] === outcome)) &&
      (!tag || facts[n][1].includes(Number(tag))) &&
      (!text || texts()[n].includes(text));
    found = facts.map((_, n) => n).filter(fits);
  }

  function turnTo(wanted) {
    page = Math.max(0, Math.min(wanted, Math.ceil(found.length / size) - 1));
    history.replaceState(null, "", address("trials", page));
    const shown = found.slice(page * size, (page + 1) * size);
    const [first, last, all] = [page * size + 1, page * size + shown.length, found.length].map(
      (number) => number.toLocaleString("en"),
    );
    const body = document.querySelector("#trials tbody");
    body.innerHTML = shown.map((n) => rows()[n]).join("");
    shown.forEach((n, row) => (body.rows[row].querySelector("a").hash = address(`trial-${n}`)));
    byId("shown").textContent = found.length ? `${first} to ${last} of ${all}` : "No trial matches.";
    byId("earlier").disabled = page === 0;
    byId("later").disabled = (page + 1) * size >= found.length;
  }

  const beside = (step) =>
    step > 0 ? found.find((n) => n > open) : found.findLast((n) => n < open);

  const files = once(() => JSON.parse(byId("files").textContent));

  function fillFile(element) {
    const [url, isLink] = [files()[element.dataset.file], element.matches("a")];
    if (url) element[isLink ? "href" : "src"] = url;
    else if (isLink) element.after(" is not in this report. goldgate serve shows it.");
    else element.remove();
  }

  function route() {
    const [place, query] = location.hash.slice(1).split("?");
    let [view, number] = place.split("-");
    if (view === "main") return;
    const chosen = new URLSearchParams(view === "tag" ? { tag: number } : query);
    for (const control of form.elements) control.value = chosen.get(control.name) ?? "";
    filter();
    if (view === "tag") view = "trials";
    if (view === "trial" && Object.hasOwn(facts, number)) {
      open = Number(number);
      byId("trace").innerHTML = traces()[open] || byId("left-out").innerHTML;
      byId("trace").querySelectorAll("[data-file]").forEach(fillFile);
      byId("up").hash = address("trials", Math.floor(found.filter((n) => n < open).length / size));
      byId("previous").disabled = beside(-1) === undefined;
      byId("next").disabled = beside(1) === undefined;
    } else if (view === "twin" && twins()[Number(number)]) {
      byId("sides").innerHTML = twins()[Number(number)];
    } else if (view !== "trials") view = "overview";
    if (view === "trials") turnTo((parseInt(chosen.get("page")) || 1) - 1);
    for (const name of ["overview", "trials", "trial", "twin"]) byId(name).hidden = name !== view;
    byId("heading").hidden = view === "trial" || view === "twin";
    for (const tab of document.querySelectorAll(".tabs a")) {
      tab.ariaCurrent = tab.hash === `#${view}` ? "page" : null;
    }
    if (location.hash) byId("main").focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  form.addEventListener("input", () => {
    filter();
    turnTo(0);
  });
  form.addEventListener("submit", (event) => event.preventDefault());
  byId("earlier").onclick = () => turnTo(page - 1);
  byId("later").onclick = () => turnTo(page + 1);
  byId("previous").onclick = () => (location.hash = address(`trial-${beside(-1)}`));
  byId("next").onclick = () => (location.hash = address(`trial-${beside(1)}`));
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || !byId("trials").hidden) return;
    event.preventDefault();
    history.pushState(null, "", "#trials");
    route();
    form.elements.q.focus();
  });
  addEventListener("hashchange", route);
  route();
})();
