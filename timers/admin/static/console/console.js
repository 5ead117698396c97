"use strict";

const BROWSER_ZONE = "xtimer_browser_zone";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// The login page runs this too, so the first page after it already has the right zone.
document.cookie = `${BROWSER_ZONE}=${encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone)}; path=/; max-age=31536000; samesite=lax`;

function selection(master) {
  const boxes = all("input[name=id]", master.form);
  const update = () => {
    const none = !boxes.some((box) => box.checked);
    all("[data-needs-selection]", master.form).forEach((button) => (button.disabled = none));
  };
  master.addEventListener("change", () => boxes.forEach((box) => (box.checked = master.checked)));
  master.form.addEventListener("change", update);
  window.addEventListener("pageshow", update);
}

function timerForm(form) {
  const showWhatApplies = () => {
    for (const name of ["kind", "type"]) {
      const chosen = form.elements[name].value;
      all(`[data-${name}]`, form).forEach((part) => (part.hidden = !part.dataset[name].split(" ").includes(chosen)));
    }
  };
  let asked = 0;
  const preview = async () => {
    const turn = ++asked;
    const fields = all("#schedule [name], [name=app]", form).map((field) => [field.name, field.value]);
    const answer = await fetch(`${form.dataset.preview}?${new URLSearchParams(fields)}`);
    const html = answer.ok && !answer.redirected ? await answer.text() : "";
    if (turn === asked) document.getElementById("preview").innerHTML = html;
  };
  let pause;
  form.addEventListener("input", (event) => {
    showWhatApplies();
    if (!event.target.matches("#schedule *, [name=app]")) return;
    clearTimeout(pause);
    pause = setTimeout(preview, 200);
  });
  showWhatApplies();
  preview();
}

document.addEventListener("DOMContentLoaded", () => {
  all("[data-select-all]").forEach(selection);
  all("#timer-form").forEach(timerForm);
  all("[data-back]").forEach((button) => button.addEventListener("click", () => history.back()));
});
