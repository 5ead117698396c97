"use strict";

const BROWSER_ZONE = "xtimer_browser_zone";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// The login page runs this too, so the first page after it already has the right zone.
document.cookie = `${BROWSER_ZONE}=${encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone)}; path=/; max-age=31536000; samesite=lax`;

// Null if the console does not answer, or asks for a login.
async function fetchText(url) {
  try {
    const answer = await fetch(url, { signal: AbortSignal.timeout(10000) });
    return answer.ok && !answer.redirected ? await answer.text() : null;
  } catch {
    return null;
  }
}

// On a phone each row becomes a card, in which a cell needs its column's name.
function labelCells(table) {
  const names = all("thead th", table).map((head) => head.textContent.trim());
  for (const box of all("[data-select-all]", table)) box.parentElement.dataset.label = box.ariaLabel;
  for (const row of all("tbody tr", table))
    [...row.cells].forEach((cell, n) => (cell.dataset.label = cell.colSpan === 1 ? (names[n] ?? "") : ""));
}

// Parts marked data-live follow the server, as often as the first says. One is replaced only when it has
// changed, and its forms then get new stamps.
async function keepLive(first) {
  const content = (part) => part.innerHTML.replace(/<input type="hidden" name="(shown|csrfmiddlewaretoken)"[^>]*>/g, "");
  const shown = new Map(all("[data-live]").map((part) => [part, content(part)]));
  for (;;) {
    await new Promise((wake) => setTimeout(wake, first.dataset.live * 1000));
    const html = document.hidden || !getSelection().isCollapsed ? null : await fetchText(location.href);
    if (html === null) continue;
    const page = new DOMParser().parseFromString(html, "text/html");
    all(".x-table table", page).forEach(labelCells);
    for (const [part, before] of shown) {
      const fresh = page.getElementById(part.getAttribute("id")); // in a form, `id` may be a field
      if (!fresh) continue;
      part.dataset.live = fresh.dataset.live;
      if (content(fresh) !== before) part.innerHTML = fresh.innerHTML;
      shown.set(part, content(fresh));
    }
  }
}

// What acts on all matches is switched off while the filters show something else than was searched for.
function filters(form) {
  const typed = () => `${new URLSearchParams(new FormData(form))}`;
  form.reset(); // the browser may have filled in what was typed before Back
  const searched = typed();
  const update = () => {
    const differ = typed() !== searched;
    document.getElementById("not-searched").hidden = !differ;
    all("[data-needs-search]").forEach((control) => (control.disabled = differ));
  };
  form.addEventListener("input", update);
  window.addEventListener("pageshow", () => (form.reset(), update()));
}

function selection(master) {
  const boxes = all("input[name=id]", master.form);
  const update = () => {
    const none = !boxes.some((box) => box.checked);
    all("[data-needs-selection]", master.form).forEach((button) => (button.disabled = none));
    master.checked = !none && boxes.every((box) => box.checked);
    for (const offer of all("[data-all-matches]", master.form)) {
      offer.hidden = !master.checked;
      if (offer.hidden) all("input", offer).forEach((box) => (box.checked = false));
    }
    for (const link of all("[data-takes-selection]", master.form)) {
      const ticked = master.form.elements.all?.checked ? [] : boxes.filter((box) => box.checked);
      const query = new URLSearchParams(ticked.length ? ticked.map((box) => ["id", box.value]) : new FormData(document.forms.filters));
      query.set("state", new URLSearchParams(link.search).get("state"));
      link.search = query;
    }
  };
  master.addEventListener("change", () => boxes.forEach((box) => (box.checked = master.checked)));
  master.form.addEventListener("change", update);
  document.forms.filters.addEventListener("input", update);
  window.addEventListener("pageshow", update);
}

function timerForm(form) {
  const showWhatApplies = () => {
    for (const name of ["kind", "type"]) {
      const chosen = form.elements[name].value;
      all(`[data-${name}]`, form).forEach((part) => (part.hidden = !part.dataset[name].split(" ").includes(chosen)));
    }
  };
  const offerTheAppsNames = () => {
    for (const option of form.elements.app ? all("option[data-apps]", form) : []) {
      option.hidden = option.disabled = !option.dataset.apps.split(" ").includes(form.elements.app.value);
      if (option.hidden && option.selected) option.parentElement.value = "";
    }
  };
  const shown = document.getElementById("preview");
  let asked = 0;
  const preview = async () => {
    const turn = ++asked;
    const fields = all("#schedule [name], [name=app]", form)
      .filter((field) => field.type !== "checkbox" || field.checked)
      .map((field) => [field.name, field.value]);
    const html = await fetchText(`${form.dataset.preview}?${new URLSearchParams(fields)}`);
    if (turn !== asked) return;
    shown.classList.remove("x-stale");
    if (html === null) shown.textContent = shown.dataset.failed;
    else shown.innerHTML = html;
  };
  let pause;
  form.addEventListener("input", (event) => {
    showWhatApplies();
    offerTheAppsNames();
    if (!event.target.matches("#schedule *, [name=app]")) return;
    shown.classList.add("x-stale");
    clearTimeout(pause);
    pause = setTimeout(preview, 200);
  });
  window.addEventListener("online", preview);
  showWhatApplies();
  offerTheAppsNames();
  preview();
}

// The server does a form's action once. This keeps a second click from discarding the first answer.
function sendOnce(form) {
  let sentAt = 0;
  form.addEventListener("submit", (event) => {
    if (Date.now() - sentAt < 5000) event.preventDefault();
    else sentAt = Date.now();
  });
  window.addEventListener("pageshow", () => (sentAt = 0));
}

// A URL's password is a secret in any field, unless it is the mask.
const isSecret = (field) => field.matches("[type=password], [data-secret]") || /:\/\/[^\s/]*:(?!\*{8}@)[^\s/]+@/.test(field.value);

// After Back, a reload, a login or a change of language, a page is loaded afresh. What was typed then returns, with its
// old stamp, so that both guards still know it. Secrets do not.
function keepDraft(form) {
  const page = form.closest(".x-page").dataset;
  const key = `${page.person} ${location.pathname}`;
  const fields = all("[name]:not(button, [name=csrfmiddlewaretoken])", form);
  const keyOf = (field) => (field.type === "checkbox" ? `${field.name}=${field.value}` : field.name);
  const part = (field) => (field.type === "checkbox" ? "checked" : "value");
  const touched = () => new Set(form.elements.touched.value.split(" "));
  const keep = () => {
    const typed = fields.filter((field) => field.type === "hidden" || (touched().has(field.name) && !isSecret(field)));
    sessionStorage.setItem(key, JSON.stringify(Object.fromEntries(typed.map((field) => [keyOf(field), field[part(field)]]))));
  };
  const returns = performance.getEntriesByType("navigation")[0].type !== "navigate" || /\/admin\/(login|preferences)\//.test(document.referrer);
  const kept = returns && JSON.parse(sessionStorage.getItem(key));
  if (kept) {
    for (const field of fields) if (keyOf(field) in kept) field[part(field)] = kept[keyOf(field)];
    const lost = fields.filter((field) => !(keyOf(field) in kept) && touched().has(field.name));
    for (const field of lost) field.after(Object.assign(document.createElement("p"), { className: "x-error", textContent: page.notKept }));
    form.elements.touched.value = [...touched()].filter((name) => !lost.some((field) => field.name === name)).join(" ");
  }
  form.addEventListener("input", (event) => {
    form.elements.touched.value = [...touched().add(event.target.name)].join(" ");
    keep();
  });
  keep();
}

// Only an https page may write to the clipboard, so the command is also selected.
function copyCommand(event) {
  const command = event.target.closest("[data-copy]")?.nextElementSibling;
  if (!command) return;
  event.preventDefault();
  command.parentElement.open = true;
  getSelection().selectAllChildren(command);
  if (navigator.clipboard) navigator.clipboard.writeText(command.textContent);
  else document.execCommand("copy");
}

// The answer to a form becomes an ordinary page, which Back can open again.
history.replaceState(null, "");
// A secret may not return with a page that the browser has frozen whole.
window.addEventListener("pageshow", (event) => event.persisted && all("form [name]").some(isSecret) && location.reload());

document.addEventListener("DOMContentLoaded", () => {
  all("form[method=post]").forEach(sendOnce);
  all("form[data-keep]").forEach(keepDraft);
  all("#filters").forEach(filters);
  all("[data-select-all]").forEach(selection);
  all("#sent").forEach((part) => part.addEventListener("click", copyCommand));
  all("#timer-form").forEach(timerForm);
  all(".x-table table").forEach(labelCells);
  all("[data-live]").slice(0, 1).forEach(keepLive);
  document.querySelector(".x-page [role=alert], .x-field.wrong")?.scrollIntoView({ block: "center" });
  all("[data-back]").forEach((button) => button.addEventListener("click", () => history.back()));
});
