// The report's views. The embedded rows and traces were escaped when the file was written.
(() => {
  const byId = (id) => document.getElementById(id);
  const once = (make, made) => () => (made ??= make());
  const parts = (id) => once(() => byId(id).textContent.split("<hr>"));
  const rows = parts("row-data");
  const traces = parts("trace-data");
  const facts = JSON.parse(byId("facts").textContent);
  const words = once(() =>
    rows().map((row, n) => (row + traces()[n]).replace(/<[^>]*>/g, " ").toLowerCase()),
  );
  const entities = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&#34;", "'": "&#39;" };
  const form = byId("filters");
  const size = Number(byId("trials").dataset.size);
  let found = facts.map((_, n) => n);
  let page = 0;
  let open = 0;

  function filter() {
    const { q, outcome, tag } = Object.fromEntries(new FormData(form));
    const text = q.trim().toLowerCase().replace(/[&<>"']/g, (sign) => entities[sign]);
    const fits = (n) =>
      (!outcome || (outcome === "not passed" ? facts[n][0] !== "pass" : facts[n][0] === outcome)) &&
      (!tag || facts[n][1].includes(Number(tag))) &&
      (!text || words()[n].includes(text));
    found = facts.map((_, n) => n).filter(fits);
    turnTo(0);
  }

  function turnTo(wanted) {
    page = wanted;
    const shown = found.slice(page * size, (page + 1) * size);
    const [first, last, all] = [page * size + 1, page * size + shown.length, found.length].map(
      (number) => number.toLocaleString("en"),
    );
    document.querySelector("#trials tbody").innerHTML = shown.map((n) => rows()[n]).join("");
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
    let [view, number] = location.hash.slice(1).split("-");
    if (view === "main") return;
    if (view === "tag" && form.elements.tag) {
      form.reset();
      form.elements.tag.value = number;
      view = "trials";
    }
    if (view === "trial" && Object.hasOwn(facts, number)) {
      open = Number(number);
      byId("trace").innerHTML = traces()[open] || byId("left-out").innerHTML;
      byId("trace").querySelectorAll("[data-file]").forEach(fillFile);
      byId("previous").disabled = beside(-1) === undefined;
      byId("next").disabled = beside(1) === undefined;
    } else if (view !== "trials") view = "overview";
    if (location.hash.startsWith("#tag")) filter();
    else if (view === "trials") turnTo(page);
    for (const name of ["overview", "trials", "trial"]) byId(name).hidden = name !== view;
    byId("heading").hidden = view === "trial";
    for (const tab of document.querySelectorAll(".tabs a")) {
      tab.ariaCurrent = tab.hash === `#${view}` ? "page" : null;
    }
    if (location.hash) byId("main").focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  form.addEventListener("input", filter);
  form.addEventListener("submit", (event) => event.preventDefault());
  byId("earlier").onclick = () => turnTo(page - 1);
  byId("later").onclick = () => turnTo(page + 1);
  byId("previous").onclick = () => (location.hash = `trial-${beside(-1)}`);
  byId("next").onclick = () => (location.hash = `trial-${beside(1)}`);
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
