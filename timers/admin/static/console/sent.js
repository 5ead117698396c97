"use strict";

// Only an https page may write to the clipboard, so the command is also selected.
document.addEventListener("click", (event) => {
  const command = event.target.closest("[data-copy]")?.nextElementSibling;
  if (!command) return;
  event.preventDefault();
  command.parentElement.open = true;
  getSelection().selectAllChildren(command);
  if (navigator.clipboard) navigator.clipboard.writeText(command.textContent);
  else document.execCommand("copy");
});
